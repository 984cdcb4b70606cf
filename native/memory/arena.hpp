#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "memory/arena_mapping.hpp"
#include "memory/buffer.hpp"

namespace gx {

/// The sender's side of an arena. Its blocks are for bytes that one peer alone will read, and may then overwrite.
class Arena final : public Pool, public std::enable_shared_from_this<Arena> {
 public:
  explicit Arena(int file) : mapping_(file) {}
  ~Arena() override;

  [[nodiscard]] MemoryKind kind() const override { return MemoryKind::Host; }
  [[nodiscard]] Device* device() const override { return nullptr; }
  [[nodiscard]] Usage usage() const override;
  /// Gives a block of the host pool in place of one that tryAllocate() refuses.
  BufferRef allocate(size_t size) override;
  void trim() override;

  /// Null if the block would be too small to hand over, or there is no room. It never waits for the peer.
  BufferRef tryAllocate(size_t size);

  /// Keeps the bytes of `body` from reuse until the peer has let go of them, and returns their offset. Gives nothing
  /// for a body that is not in this arena, or that the peer may not have.
  std::optional<size_t> handOver(const BufferRef& body);
  /// Whether the peer may have a body of this size, besides those that it has not let go of.
  [[nodiscard]] bool mayHandOver(size_t size) const;

  /// No block is made or reused from now on, since the peer may keep its tables for as long as it likes.
  void close();

 private:
  /// A free grain is Recent until a trim() has passed, and then Idle until the next discards it.
  enum class Grain : uint8_t { Absent, Idle, Recent, Used };

  void recycle(uint8_t* data, size_t capacity, Fences) noexcept override;
  /// Drops our references to the bodies that the peer has let go of.
  void takeBack() const;

  ArenaMapping mapping_;
  mutable std::mutex mutex_;
  std::array<Grain, ArenaMapping::kSize / ArenaMapping::kGrain> grains_{};
  mutable std::vector<BufferRef> handedOver_;
  bool isClosed_ = false;
};

}  // namespace gx
