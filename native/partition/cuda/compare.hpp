#pragma once

#include <cstdint>

#include "partition/key_order.hpp"
#include "rows/cuda/batch.hpp"

// The kernels that a merge needs besides the sort. The tables must have been validated.
namespace gx::kernels {

/// The unordered rows of some tables, and the keys that they should be in the order of.
struct KeyedRows {
  Cells tables;
  Array<SortKey> keys;
  /// How deep the keys nest.
  int height = 0;
};

/// A number that is 0 unless some row comes before the one ahead of it.
const uint32_t* findDisorder(Batch& batch, const KeyedRows& rows);

/// What cutMerge() would find in each of its first `rounds`: a count for each table, and then which is last.
const int64_t* tryCuts(Batch& batch, const KeyedRows& rows, int64_t firstReach, int64_t rounds);

}  // namespace gx::kernels
