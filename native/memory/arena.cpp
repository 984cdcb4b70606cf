#include "memory/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <span>
#include <unordered_set>
#include <utility>

#include "memory/host_pool.hpp"

namespace gx {
namespace {

constexpr size_t kGrain = ArenaMapping::kGrain;
/// For all the arenas that this process sends through, however many its peers.
constexpr size_t kMostGrains = (size_t{256} << 20) / kGrain;
/// What the peer keeps is in our resident memory too, and outside our budget. This is room for a reader's default
/// budget.
constexpr size_t kMostAtPeer = size_t{68} << 20;
/// Discarding this much takes a few milliseconds.
constexpr size_t kTrimStep = (size_t{16} << 20) / kGrain;
/// MADV_POPULATE_WRITE, which the headers of older systems lack. Their kernels refuse it, and fault page by page.
constexpr int kPopulate = 23;

/// The grains that are not Absent, in all the arenas that are open.
std::atomic<size_t> presentGrains = 0;

}  // namespace

Arena::~Arena() {
  close();
  mapping_.isAbandonedFlag() = 1;
}

Pool::Usage Arena::usage() const {
  takeBack();
  const std::scoped_lock lock(mutex_);
  const size_t used = std::ranges::count(grains_, Grain::Used);
  return {used * kGrain, (grains_.size() - std::ranges::count(grains_, Grain::Absent) - used) * kGrain};
}

BufferRef Arena::allocate(size_t size) {
  BufferRef block = tryAllocate(size);
  return block ? block : hostPool().allocate(size);
}

BufferRef Arena::tryAllocate(size_t size) {
  if (size < ArenaMapping::kLeastBody || size > kMostAtPeer) return nullptr;
  takeBack();
  const size_t count = (size + kGrain - 1) / kGrain;
  std::unique_lock lock(mutex_);
  // The lowest place that fits, so that a steady stream keeps to the same few pages.
  const auto place = std::ranges::search_n(std::span(grains_).subspan(1), static_cast<ptrdiff_t>(count), false, {},
                                           [](Grain grain) { return grain == Grain::Used; });
  if (isClosed_ || place.empty()) return nullptr;
  const size_t fresh = std::ranges::count(place, Grain::Absent);
  if (fresh > 0 && presentGrains.fetch_add(fresh) + fresh > kMostGrains) {
    presentGrains -= fresh;
    return nullptr;
  }
  std::ranges::fill(place, Grain::Used);
  lock.unlock();

  uint8_t* data = mapping_.at((place.data() - grains_.data()) * kGrain);
  if (fresh > 0) {
    // Rows that were written before the peer came have filled the host pool, whose blocks these pages replace.
    evictFromHostPool(fresh * kGrain);
    madvise(data, count * kGrain, kPopulate);
  }
  return std::make_shared<Buffer>(*this, data, size, count * kGrain, shared_from_this());
}

void Arena::recycle(uint8_t* data, size_t capacity, Fences) noexcept {
  const std::scoped_lock lock(mutex_);
  std::fill_n(&grains_[mapping_.offsetOf(data) / kGrain], capacity / kGrain, isClosed_ ? Grain::Absent : Grain::Recent);
}

std::optional<size_t> Arena::handOver(const BufferRef& body) {
  if (&body->pool() != this || !mayHandOver(body->size())) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (isClosed_) return std::nullopt;
  const size_t offset = mapping_.offsetOf(body->data());
  handedOver_.push_back(body);
  mapping_.isOutFlag(offset) = 1;
  return offset;
}

bool Arena::mayHandOver(size_t size) const {
  takeBack();
  const std::scoped_lock lock(mutex_);
  // A slice keeps its whole block.
  std::unordered_set<const Buffer*> blocks;
  size_t atPeer = size;
  for (const BufferRef& body : handedOver_) {
    if (!body->whole() || blocks.insert(body->whole().get()).second) atPeer += body->capacity();
  }
  return size >= ArenaMapping::kLeastBody && atPeer <= kMostAtPeer;
}

void Arena::takeBack() const {
  // Released after the lock, which recycle() takes.
  std::vector<BufferRef> returned;
  const std::scoped_lock lock(mutex_);
  const auto back = std::ranges::partition(
      handedOver_, [this](const BufferRef& body) { return mapping_.isOutFlag(mapping_.offsetOf(body->data())) != 0; });
  std::ranges::move(back, std::back_inserter(returned));
  handedOver_.erase(back.begin(), back.end());
}

void Arena::trim() {
  takeBack();
  const std::scoped_lock lock(mutex_);
  if (isClosed_) return;
  size_t left = kTrimStep;
  for (size_t end = grains_.size(); end > 0 && left > 0; --end) {
    size_t first = end;
    for (; left > 0 && grains_[first - 1] == Grain::Idle; --left) grains_[--first] = Grain::Absent;
    mapping_.discard(first * kGrain, end * kGrain);
    presentGrains -= end - first;
    end = first;
  }
  std::ranges::replace(grains_, Grain::Recent, Grain::Idle);
}

void Arena::close() {
  std::vector<BufferRef> forgotten;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(isClosed_, true)) return;
  presentGrains -= grains_.size() - std::ranges::count(grains_, Grain::Absent);
  forgotten.swap(handedOver_);
}

}  // namespace gx
