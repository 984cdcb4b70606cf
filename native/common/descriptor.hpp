#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "common/limits.hpp"

namespace gx {

inline bool isOutOfDescriptors(int error) { return error == EMFILE || error == ENFILE; }

/// Owns the file descriptor that a system call returned, or throws that call's error.
class Descriptor {
 public:
  explicit Descriptor(int descriptor) : descriptor_(descriptor) {
    if (descriptor < 0 && errno == EMFILE) throw noDescriptor();
    if (descriptor < 0) {
      throw Error("LIMIT_EXCEEDED", "could not get a file descriptor: " + std::system_category().message(errno));
    }
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  [[nodiscard]] int get() const { return descriptor_; }
  /// The caller then closes it.
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

}  // namespace gx
