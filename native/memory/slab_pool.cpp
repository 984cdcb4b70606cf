#include "memory/slab_pool.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "common/error.hpp"
#include "memory/device.hpp"
#include "memory/fence.hpp"

namespace gx {
namespace {

/// A new slab is as large as all the others together, within these bounds.
constexpr size_t kSmallestSlab = size_t{32} << 20;
constexpr size_t kLargestSlab = size_t{512} << 20;
/// What cudaMalloc gives, and so what other libraries may assume.
constexpr size_t kGrain = 256;

size_t roundedUp(size_t size, size_t grain) { return (std::max(size, size_t{1}) + grain - 1) / grain * grain; }

}  // namespace

Pool::Usage SlabPool::usage() const {
  const size_t inUse = inUse_;
  return {inUse, std::max(held_.load(), inUse) - inUse};
}

BufferRef SlabPool::allocate(size_t size) {
  if (BufferRef buffer = reuse(size)) return buffer;
  const std::scoped_lock lock(growing_);
  if (BufferRef buffer = reuse(size)) return buffer;
  if (BufferRef buffer = grow(size)) return buffer;
  if (BufferRef buffer = reuseBusy(size)) return buffer;
  freeEmptySlabs(true);
  if (BufferRef buffer = grow(size)) return buffer;
  // More may have come back while CUDA was freeing.
  if (BufferRef buffer = reuseBusy(size)) return buffer;
  refuse(size);
}

BufferRef SlabPool::reuse(size_t size) {
  if (settings_.exact) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (BufferRef buffer = cut(size)) return buffer;
  sweep();
  return cut(size);
}

BufferRef SlabPool::reuseBusy(size_t size) {
  const std::scoped_lock lock(mutex_);
  sweep();
  for (Returned& range : std::exchange(cooling_, {})) makeFree(freedEarly_.emplace_back(std::move(range)));
  return settings_.exact ? nullptr : cut(size);
}

BufferRef SlabPool::cut(size_t size) {
  const size_t capacity = capacityFor(size);
  uint8_t* start = free_.take(capacity);
  if (start == nullptr) return nullptr;

  const std::shared_ptr<Slab>& slab = slabOf(start);
  slab->usedSinceTrim = true;
  inUse_ += capacity;
  auto buffer = std::make_shared<Buffer>(*this, start, size, capacity, slab);
  for (const Returned& earlier : freedEarly_) {
    if (earlier.start >= start + capacity || earlier.start + earlier.size <= start) continue;
    for (const FenceRef& fence : earlier.busy) buffer->readyAfter(fence);
  }
  return buffer;
}

void SlabPool::recycle(uint8_t* data, size_t capacity, Fences busy) noexcept {
  const std::scoped_lock lock(returnedMutex_);
  returned_.push_back({data, capacity, std::move(busy)});
  inUse_ -= capacity;
}

void SlabPool::reclaim() {
  if (settings_.exact) return freeEmptySlabs(true);
  const std::scoped_lock lock(mutex_);
  sweep();
}

void SlabPool::trim() { freeEmptySlabs(false); }

void SlabPool::sweep() {
  std::unique_lock lock(returnedMutex_);
  std::ranges::move(std::exchange(returned_, {}), std::back_inserter(cooling_));
  lock.unlock();

  // The buffers of one batch come back together, and share a fence.
  const Fence* pending = nullptr;
  const auto isQuiet = [&pending](const Returned& range) {
    return std::ranges::all_of(range.busy, [&pending](const FenceRef& fence) {
      if (fence.get() != pending && fence->isOver()) return true;
      pending = fence.get();
      return false;
    });
  };
  std::erase_if(freedEarly_, isQuiet);
  std::erase_if(cooling_, [&](const Returned& range) {
    const bool quiet = isQuiet(range);
    if (quiet) makeFree(range);
    return quiet;
  });
}

void SlabPool::makeFree(const Returned& range) {
  const Slab& slab = *slabOf(range.start);
  free_.add(range.start, range.size, slab.start, slab.start + slab.size);
}

BufferRef SlabPool::grow(size_t size) {
  const size_t capacity = capacityFor(size);
  const size_t room = settings_.limit - held_;
  if (capacity > room) return nullptr;
  const size_t usual = std::min(std::clamp(held_.load(), kSmallestSlab, kLargestSlab), room) / kGrain * kGrain;
  const Device::Scope scope(device_);
  for (const size_t bytes : {settings_.exact ? capacity : std::max(usual, capacity), capacity}) {
    void* memory = nullptr;
    const cudaError_t result =
        kind_ == MemoryKind::Device ? cudaMalloc(&memory, bytes) : cudaHostAlloc(&memory, bytes, cudaHostAllocPortable);
    if (result == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      continue;
    }
    check(result);
    auto* start = static_cast<uint8_t*>(memory);
    const std::scoped_lock lock(mutex_);
    slabs_[start] = std::make_shared<Slab>(Slab{start, bytes});
    held_ += bytes;
    makeFree({start, bytes, {}});
    return cut(size);
  }
  return nullptr;
}

/// CUDA's free waits for the device, so ranges that were freed early are safe too.
void SlabPool::freeEmptySlabs(bool evenRecent) {
  const std::scoped_lock freeing(freeing_);
  std::vector<Slab> empty;
  std::unique_lock lock(mutex_);
  sweep();
  std::erase_if(slabs_, [&](const auto& entry) {
    Slab& slab = *entry.second;
    const bool isRecent = std::exchange(slab.usedSinceTrim, false) && !evenRecent;
    if (isRecent || entry.second.use_count() > 1 || !free_.contains(slab.start, slab.size)) return false;
    free_.erase(slab.start, slab.size);
    empty.push_back(slab);
    return true;
  });
  lock.unlock();

  for (const Slab& slab : empty) {
    const Device::Scope scope(device_);
    check(kind_ == MemoryKind::Device ? cudaFree(slab.start) : cudaFreeHost(slab.start));
    held_ -= slab.size;
  }
}

size_t SlabPool::capacityFor(size_t size) const { return roundedUp(size, settings_.exact ? 1 : kGrain); }

const std::shared_ptr<SlabPool::Slab>& SlabPool::slabOf(uint8_t* address) const {
  return std::prev(slabs_.upper_bound(address))->second;
}

void SlabPool::refuse(size_t size) const {
  const bool isPinned = kind_ == MemoryKind::Pinned;
  const std::string memory = isPinned ? "pinned host memory" : "memory on device " + std::to_string(device_.number());
  const std::string setting = isPinned ? "GPU_EXCHANGE_PINNED_LIMIT" : "GPU_EXCHANGE_DEVICE_LIMIT";
  const std::string cause = size > settings_.limit - held_
                                ? "the limit (" + setting + ") is " + std::to_string(settings_.limit)
                                : "CUDA has no more";
  throw Error("OUT_OF_MEMORY", "could not allocate " + std::to_string(size) + " bytes of " + memory + ": tables hold " +
                                   std::to_string(inUse_) + ", and " + cause);
}

}  // namespace gx
