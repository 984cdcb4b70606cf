#pragma once

#include <cstdint>

#include "cuda/digits.hpp"
#include "rows/cuda/batch.hpp"

namespace gx::kernels {

/// Up to this many partitions, one pass orders the rows, and can move columns as it does so.
constexpr int64_t kOnePassPartitions = 256;

/// A column of 1, 2, 4, 8 or 16 bytes that such a pass moves.
struct Scattered {
  const FlatColumn* const* columns;
  int64_t width;
  /// For each partition, where its piece would have the value at position 0.
  const uintptr_t* arrays;
};

/// Sorts `rows` by their `ids`, stably, setting its bounds; and its order, unless one pass will do and that is not
/// `needed`. Returns the counts of the first pass.
Digits<uint16_t> sortRows(Batch& batch, const uint16_t* ids, Level& rows, bool needed);

void scatter(Batch& batch, const Digits<uint16_t>& digits, const Level& rows, Array<Scattered> columns);

}  // namespace gx::kernels
