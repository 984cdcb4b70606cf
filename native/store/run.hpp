#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rows/packed.hpp"

namespace gx {

/// One row of a run's index. JavaScript sees the index as a Float64Array; mirrored in src/table/run.ts.
struct IndexRow {
  /// The piece's place among those that the run was made with. It stays the same when others are dropped.
  double number;
  double partition;
  double rows;
  /// Which of the run's blocks the piece is in, and where.
  double block;
  double offset;
  double size;
  /// Where its header is among the run's.
  double headerOffset;
  double headerSize;
};

/// One kernel call's pieces, described by numbers alone.
struct Run {
  /// `pieces` are in the order in which they lie in their blocks.
  explicit Run(std::span<const Packed> pieces = {});

  std::vector<BufferRef> blocks;
  std::vector<IndexRow> index;
  std::vector<uint8_t> headers;
};

}  // namespace gx
