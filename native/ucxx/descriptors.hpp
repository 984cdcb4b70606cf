#pragma once

namespace gx {

/// Stands between UCX and the system's file descriptors, while one exists. UCX's descriptors are kept from child
/// processes. And since UCX does not recover from a lack of them, it is given spare ones when the process has no other.
class UcxDescriptors {
 public:
  UcxDescriptors();
  UcxDescriptors(const UcxDescriptors&) = delete;
  UcxDescriptors& operator=(const UcxDescriptors&) = delete;
  ~UcxDescriptors();

  /// Replaces the spares that UCX has taken. Throws LIMIT_EXCEEDED unless `free` more could be opened besides.
  static void reserve(int free);
};

}  // namespace gx
