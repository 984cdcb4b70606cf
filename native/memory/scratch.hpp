#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <utility>
#include <vector>

#include "memory/host_pool.hpp"

namespace gx {

/// Memory for one job on one thread, all freed at its end. It comes from the host pool, since malloc would keep as much
/// as the largest job has needed for every thread that has run one.
class Scratch final : public std::pmr::memory_resource {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

 private:
#ifdef __SANITIZE_ADDRESS__
  /// Each allocation is then a block, whose overruns the sanitizer sees.
  static constexpr size_t kBlock = 0;
#else
  static constexpr size_t kBlock = size_t{256} << 10;
#endif

  void* do_allocate(size_t size, size_t alignment) override {
    if (std::align(alignment, size, next_, room_) == nullptr) {
      blocks_.push_back(hostPool().allocate(std::max(size, kBlock)));
      if (size >= kBlock) return blocks_.back()->data();
      next_ = blocks_.back()->data();
      room_ = kBlock;
    }
    room_ -= size;
    return std::exchange(next_, static_cast<std::byte*>(next_) + size);
  }

  void do_deallocate(void*, size_t, size_t) override {}

  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  /// Enough for a small job.
  std::array<std::byte, 8192> first_;
  void* next_ = first_.data();
  size_t room_ = std::min(first_.size(), kBlock);
  std::vector<BufferRef> blocks_;
};

}  // namespace gx
