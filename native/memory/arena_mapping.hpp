#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace gx {

/// One process's view of an arena: a memory file that a sender and one peer both map, so that the peer reads bodies
/// where they were made. The file has no name, so the kernel frees it with its last mapping, however the two end.
class ArenaMapping {
 public:
  static constexpr size_t kSize = size_t{128} << 20;
  /// Mirrored in src/native/arena.ts.
  static constexpr size_t kLeastBody = size_t{128} << 10;
  /// The unit of allocation, and a multiple of any page size. The first grain holds the flags.
  static constexpr size_t kGrain = size_t{64} << 10;

  /// A new file, whose size is sealed so that neither side can make the other fault. The caller closes it.
  static int createFile(const std::string& name);

  explicit ArenaMapping(int file);
  ArenaMapping(const ArenaMapping&) = delete;
  ArenaMapping& operator=(const ArenaMapping&) = delete;
  ~ArenaMapping();

  [[nodiscard]] uint8_t* at(size_t offset) const { return start_ + offset; }
  [[nodiscard]] size_t offsetOf(const uint8_t* data) const { return data - start_; }

  /// Set by the sender while the peer has the body at `offset`, and cleared by the peer. Bodies are too large to share
  /// a flag.
  [[nodiscard]] std::atomic_ref<uint8_t> isOutFlag(size_t offset) const {
    return std::atomic_ref(start_[offset / kLeastBody]);
  }

  /// Set by the sender once it will touch no page again.
  [[nodiscard]] std::atomic_ref<uint8_t> isAbandonedFlag() const { return isOutFlag(kSize); }

  /// Gives the grains that lie wholly between two offsets back to the system, in both processes. They then read as 0.
  void discard(size_t first, size_t end) const;

 private:
  uint8_t* start_;
};

}  // namespace gx
