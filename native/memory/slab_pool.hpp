#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/buffer.hpp"
#include "memory/free_ranges.hpp"

namespace gx {

/// Device or pinned memory, cut from large allocations: CUDA's are slow, and a peer maps a whole one at a time.
/// allocate(), reclaim() and trim() may block. Returning a buffer never does, and makes no CUDA call.
class SlabPool final : public Pool {
 public:
  struct Settings {
    /// The most that its slabs may add up to.
    size_t limit = SIZE_MAX;
    /// Gives every buffer an allocation of its own, so that a memory checker sees its bounds.
    bool exact = false;
  };

  SlabPool(Device& device, MemoryKind kind, Settings settings) : device_(device), kind_(kind), settings_(settings) {}

  [[nodiscard]] MemoryKind kind() const override { return kind_; }
  [[nodiscard]] Device* device() const override { return &device_; }
  [[nodiscard]] Usage usage() const override;
  /// Only when it cannot grow does it hand out bytes that are still busy; the buffer's readiness then says so.
  BufferRef allocate(size_t size) override;
  void trim() override;
  /// Makes the returned buffers whose work has finished available again.
  void reclaim();

 private:
  struct Slab {
    uint8_t* start;
    size_t size;
    bool usedSinceTrim = true;
  };

  struct Returned {
    uint8_t* start;
    size_t size;
    Fences busy;
  };

  void recycle(uint8_t* data, size_t capacity, Fences busy) noexcept override;
  // These four take the locks that they need. The first three give null if they find no room.
  BufferRef reuse(size_t size);
  BufferRef reuseBusy(size_t size);
  BufferRef grow(size_t size);
  void freeEmptySlabs(bool evenRecent);

  // These four need mutex_.
  BufferRef cut(size_t size);
  void sweep();
  void makeFree(const Returned& range);
  [[nodiscard]] const std::shared_ptr<Slab>& slabOf(uint8_t* address) const;

  [[nodiscard]] size_t capacityFor(size_t size) const;
  [[noreturn]] void refuse(size_t size) const;

  Device& device_;
  MemoryKind kind_;
  Settings settings_;
  std::atomic<size_t> held_ = 0;
  std::atomic<size_t> inUse_ = 0;

  std::mutex returnedMutex_;
  std::vector<Returned> returned_;

  /// Held while CUDA allocates, so that threads which run out together add one slab and not one each.
  std::mutex growing_;
  /// Held while CUDA frees, so that a thread which needs that room can wait for it.
  std::mutex freeing_;

  /// Never held across a CUDA call that can block: a free waits for every kernel on the device, ours or not.
  std::mutex mutex_;
  std::map<uint8_t*, std::shared_ptr<Slab>> slabs_;
  FreeRanges free_;
  /// Busy ranges that are kept back, and those that had to be made free all the same.
  std::vector<Returned> cooling_;
  std::vector<Returned> freedEarly_;
};

}  // namespace gx
