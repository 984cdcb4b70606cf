#include "memory/host_pool.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "memory/host_pages.hpp"

namespace gx {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
/// Enough for a server and a reader with the default budgets to fill and drain without a page fault.
constexpr size_t kCacheLimit = 384 * kMiB;
/// Unmapping this much takes a few milliseconds.
constexpr size_t kTrimStep = 32 * kMiB;
/// Above this, cached blocks of other sizes are freed to pay for a fresh one, so the cache adds little to the peak.
constexpr size_t kCacheSlack = 16 * kMiB;
/// Blocks that are larger than was asked for may waste this much in all.
constexpr size_t kMostWaste = 16 * kMiB;

/// Eight sizes between each power of two and the next.
size_t sizeClass(size_t size) {
  const size_t step = std::max(std::bit_floor(size) / 8, Buffer::kAlignment);
  return std::max((size + step - 1) / step, size_t{1}) * step;
}

class HostPool final : public Pool {
 public:
  [[nodiscard]] MemoryKind kind() const override { return MemoryKind::Host; }

  [[nodiscard]] Device* device() const override { return nullptr; }

  [[nodiscard]] Usage usage() const override {
    const std::scoped_lock lock(mutex_);
    return usage_;
  }

  BufferRef allocate(size_t size) override {
    const size_t wanted = sizeClass(size);
    const std::scoped_lock lock(mutex_);
    const auto list = freeLists_.lower_bound(wanted);
    const size_t excess = list == freeLists_.end() ? SIZE_MAX : list->first - wanted;
    const bool fits = excess <= wanted / 8;
    // A short batch would otherwise evict the blocks that the next one needs.
    const bool standsIn = !fits && excess <= wanted && usage_.cached > kCacheSlack && waste_ + excess <= kMostWaste;
    if (!fits && !standsIn) evict(wanted, kCacheSlack);
    const auto [data, capacity] = fits || standsIn ? take(list) : std::pair(pages_.obtain(wanted), wanted);
    if (standsIn) waste_ += excesses_[data] = excess;
    usage_.inUse += capacity;
    return std::make_shared<Buffer>(*this, data, size, capacity);
  }

  void trim() override {
    const std::scoped_lock lock(mutex_);
    evict(std::min(leastCached_, kTrimStep), 0);
    leastCached_ = usage_.cached;
  }

  void payFor(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    evict(bytes, kCacheSlack);
  }

 private:
  /// Free blocks by capacity, the warmest last. No list is empty.
  using FreeLists = std::map<size_t, std::vector<uint8_t*>>;

  void recycle(uint8_t* data, size_t capacity, Fences) noexcept override {
    std::unique_lock lock(mutex_);
    usage_.inUse -= capacity;
    if (const auto excess = excesses_.extract(data)) waste_ -= excess.mapped();
    if (usage_.cached + capacity <= kCacheLimit) {
      freeLists_[capacity].push_back(data);
      usage_.cached += capacity;
      return;
    }
    if (HostPages::isMapped(capacity)) lock.unlock();
    pages_.surrender(data, capacity);
  }

  std::pair<uint8_t*, size_t> take(FreeLists::iterator list) {
    const std::pair block(list->second.back(), list->first);
    list->second.pop_back();
    if (list->second.empty()) freeLists_.erase(list);
    usage_.cached -= block.second;
    leastCached_ = std::min(leastCached_, usage_.cached);
    return block;
  }

  void evict(size_t bytes, size_t floor) {
    for (size_t freed = 0; freed < bytes && usage_.cached > floor;) {
      const auto fullest =
          std::ranges::max_element(freeLists_, {}, [](const auto& list) { return list.first * list.second.size(); });
      const auto [data, capacity] = take(fullest);
      pages_.surrender(data, capacity);
      freed += capacity;
    }
  }

  mutable std::mutex mutex_;
  HostPages pages_;
  FreeLists freeLists_;
  Usage usage_;
  /// Of the blocks in use that stand in for smaller ones, and their sum.
  std::unordered_map<uint8_t*, size_t> excesses_;
  size_t waste_ = 0;
  /// Since the last trim().
  size_t leastCached_ = 0;
};

HostPool& thePool() {
  // Never destroyed: other threads may still return buffers while the process exits.
  static auto* const pool = new HostPool();
  return *pool;
}

}  // namespace

Pool& hostPool() { return thePool(); }

void evictFromHostPool(size_t bytes) { thePool().payFor(bytes); }

}  // namespace gx
