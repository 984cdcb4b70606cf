// Device and pinned memory. Addresses are never reused, and freed memory faults whoever touches it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "common.hpp"

namespace gx::emulator {

/// Stands for the device of pinned memory.
constexpr int kHost = -1;
/// The unit in which device memory is poisoned and opened, so that a large slab costs only what is used of it.
constexpr size_t kChunk = size_t{64} << 10;

/// Device memory is mapped twice: closed, at the address that the program knows, and open, for copies and UCX.
class Allocation {
 public:
  Allocation(int device, size_t size);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  int device() const { return device_; }
  char* data() const { return data_; }
  Range range() const { return {addressOf(data_), size_}; }

  /// Where any thread may touch these bytes.
  char* reach(const void* pointer, size_t bytes);
  /// Lets a kernel touch these bytes at their own address until close(), and returns all that this opened.
  Range open(const void* pointer, size_t bytes);
  void close();

 private:
  int device_;
  size_t size_;
  size_t mapped_;
  char* data_;
  char* mirror_;
  std::mutex mutex_;
  std::vector<bool> poisoned_;
  /// Only the device thread uses this.
  std::vector<bool> open_;
};

struct Location {
  /// Null for pageable memory, and once freed.
  std::shared_ptr<Allocation> allocation;
  /// Whether the address is in or next to an allocation, live or freed.
  bool known = false;

  bool holds(const void* pointer, size_t bytes = 1) const {
    return allocation && allocation->range().holds(pointer, bytes);
  }
  bool onDevice() const { return allocation && allocation->device() != kHost; }
};

/// The bytes that each device has.
size_t deviceCapacity();

/// Returns null if the device is full.
void* allocate(int device, size_t size);
void release(const void* pointer);
Location locate(const void* pointer);

}  // namespace gx::emulator
