#include "memory/peer_arena.hpp"

#include <cerrno>
#include <csignal>
#include <iterator>

#include "common/error.hpp"
#include "memory/host_pool.hpp"

namespace gx {

Pool::Usage PeerArena::usage() const {
  const std::scoped_lock lock(mutex_);
  Usage usage;
  for (const auto& [offset, end] : bodies_) usage.inUse += end - offset;
  return usage;
}

BufferRef PeerArena::allocate(size_t size) { return hostPool().allocate(size); }

BufferRef PeerArena::take(size_t offset, size_t size) {
  const std::scoped_lock lock(mutex_);
  const auto next = bodies_.lower_bound(offset);
  const size_t first = next == bodies_.begin() ? ArenaMapping::kGrain : std::prev(next)->second;
  const size_t end = next == bodies_.end() ? ArenaMapping::kSize : next->first;
  // Reading the flag also orders the sender's writes before our reads.
  if (isClosed_ || offset % Buffer::kAlignment != 0 || size < ArenaMapping::kLeastBody || offset < first ||
      offset > end || size > end - offset || mapping_.isOutFlag(offset) == 0) {
    throw Error("CORRUPT_DATA", "a body lies outside the free part of its sender's arena");
  }
  bodies_.emplace_hint(next, offset, offset + size);
  return std::make_shared<Buffer>(*this, mapping_.at(offset), size, size, shared_from_this());
}

void PeerArena::recycle(uint8_t* data, size_t, Fences) noexcept {
  const std::scoped_lock lock(mutex_);
  const size_t offset = mapping_.offsetOf(data);
  const auto next = bodies_.erase(bodies_.find(offset));
  mapping_.isOutFlag(offset) = 0;
  if (isAbandoned_) discardGapBefore(next);
}

void PeerArena::close() {
  const std::scoped_lock lock(mutex_);
  isClosed_ = true;
}

void PeerArena::trim() {
  const std::scoped_lock lock(mutex_);
  if (!isClosed_ || isAbandoned_) return;
  isAbandoned_ = mapping_.isAbandonedFlag() != 0 || (kill(sender_, 0) != 0 && errno == ESRCH);
  if (!isAbandoned_) return;
  for (auto body = bodies_.begin(); body != bodies_.end(); ++body) discardGapBefore(body);
  discardGapBefore(bodies_.end());
}

void PeerArena::discardGapBefore(Bodies::const_iterator next) const {
  mapping_.discard(next == bodies_.begin() ? 0 : std::prev(next)->second,
                   next == bodies_.end() ? ArenaMapping::kSize : next->first);
}

}  // namespace gx
