#pragma once

#include "common/descriptor.hpp"

namespace gx {

/// Keeps UCX's own thread running while it exists. UCX would start it whenever a worker needs it, and abort the process
/// if that failed. This throws LIMIT_EXCEEDED instead.
class UcxAsyncThread {
 public:
  UcxAsyncThread();
  UcxAsyncThread(const UcxAsyncThread&) = delete;
  UcxAsyncThread& operator=(const UcxAsyncThread&) = delete;
  ~UcxAsyncThread();

 private:
  /// Never readable. The thread lives for as long as it has anything to watch.
  Descriptor watched_;
};

}  // namespace gx
