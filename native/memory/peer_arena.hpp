#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "memory/arena_mapping.hpp"
#include "memory/buffer.hpp"

namespace gx {

/// The receiver's side of an arena. It stays mapped for as long as any of its bodies is in use.
class PeerArena final : public Pool, public std::enable_shared_from_this<PeerArena> {
 public:
  PeerArena(int file, pid_t sender) : mapping_(file), sender_(sender) {}

  [[nodiscard]] MemoryKind kind() const override { return MemoryKind::Host; }
  [[nodiscard]] Device* device() const override { return nullptr; }
  [[nodiscard]] Usage usage() const override;
  /// Only the sender makes blocks in the arena, so this gives one of the host pool.
  BufferRef allocate(size_t size) override;
  /// Once the link has closed and the sender has let go, only the bodies that are in use take up memory.
  void trim() override;

  /// The body that the sender has handed over. Throws CORRUPT_DATA if it cannot have.
  BufferRef take(size_t offset, size_t size);

  /// No more bodies will be taken.
  void close();

 private:
  /// The end of each body that is in use, by its offset.
  using Bodies = std::map<size_t, size_t>;

  void recycle(uint8_t* data, size_t capacity, Fences) noexcept override;
  void discardGapBefore(Bodies::const_iterator next) const;

  ArenaMapping mapping_;
  pid_t sender_;
  mutable std::mutex mutex_;
  Bodies bodies_;
  bool isClosed_ = false;
  /// Whether the sender has died or let go. Until then its kernels may be using any page.
  bool isAbandoned_ = false;
};

}  // namespace gx
