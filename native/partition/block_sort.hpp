#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gx {

/// Sorts the rows of a block by partition, stably.
class BlockSort {
 public:
  /// Row numbers within a block are 16 bits wide.
  static constexpr int64_t kMaxRows = 65536;
  /// sort() may write this many entries past the end of its result.
  static constexpr size_t kOverrun = 32;

  struct Share {
    uint32_t partition;
    uint32_t rows;
  };

  explicit BlockSort(uint32_t partitions) : counts_(partitions) {}

  /// Writes the rows of each partition that has any to `picks`, one after the other as the result lists them.
  std::span<const Share> sort(std::span<const uint16_t> ids, uint16_t* picks);

 private:
  void sortByCounting(std::span<const uint16_t> ids, uint16_t* picks);

  /// All zero between blocks.
  std::vector<uint32_t> counts_;
  std::vector<uint16_t> ranks_;
  std::vector<Share> shares_;
};

}  // namespace gx
