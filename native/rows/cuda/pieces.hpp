#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "rows/cuda/survey.hpp"
#include "rows/cuda/write.hpp"
#include "rows/packed.hpp"

namespace gx {

/// Turns a survey whose totals have been fetched into packed tables.
class DevicePieces {
 public:
  /// For each node, the addresses of its validity, slots and data.
  using Addresses = std::vector<std::array<uint8_t*, 3>>;

  /// `isScattered` marks the nodes whose slots are written by someone else.
  DevicePieces(Batch& batch, Survey& survey, const std::vector<bool>& isScattered);

  [[nodiscard]] Range rowsOf(size_t node, int64_t segment) const {
    return between(survey_.nodes[node].cells.level.bounds, segment);
  }
  /// About the size of all the rows as one block.
  [[nodiscard]] int64_t estimateBytes() const;

  /// The partition's header, without a block.
  Packed measure(uint32_t partition);
  /// The places of the partition's buffers, for a block that is yet to be allocated.
  Packed layOut(uint32_t partition);
  /// Has write() fill the block of a piece from layOut(), and completes its header.
  void add(Packed& piece);
  /// Has write() fill someone else's buffers, each padded to 64 bytes, and with a byte for each boolean. A null one is
  /// skipped.
  Packed addAt(uint32_t partition, const Addresses& addresses);

  /// About what write() stages.
  [[nodiscard]] size_t bytesToStage() const;
  /// Queues the kernels. They start by clearing the padding, which must precede all other writes.
  void write();

 private:
  /// Validity, slots and data.
  static constexpr size_t kBuffers = 3;

  void addWriters(size_t index);
  [[nodiscard]] Range between(const int64_t* totals, int64_t segment) const;
  [[nodiscard]] Extent extentOf(size_t node, int64_t firstSegment, int64_t endSegment) const;
  void choose(const Layout& layout, int64_t segment, bool withValues);
  void countNulls(Packed& piece) const;
  void addStrips(size_t node, const NodeHeader& header, const std::array<uint8_t*, 3>& addresses);

  Batch& batch_;
  Survey& survey_;
  /// By node: the segment and the extent of the piece in hand.
  std::vector<int64_t> segments_;
  std::vector<Extent> extents_;
  const std::vector<bool>& isScattered_;
  /// By node and buffer.
  std::vector<kernels::Writer> writers_;
  kernels::Strips slots_;
  kernels::Strips characters_;
  std::vector<kernels::Padding> paddings_;
};

}  // namespace gx
