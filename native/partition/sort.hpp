#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "memory/scratch.hpp"
#include "partition/partition.hpp"
#include "rows/gather.hpp"

// Sorting and merging, on the CPU. The inputs have one layout, and have been validated unless it says otherwise.
namespace gx {

using SortKeys = std::span<const SortKey>;

int compareRows(SortKeys keys, const Column& a, int64_t rowA, const Column& b, int64_t rowB);

/// The inputs' rows in order, in memory from `scratch`. Equal ones stay in the order of the inputs.
std::span<const RowRef> sortRows(std::span<const Input> inputs, SortKeys keys, size_t threads, Scratch& scratch);

/// Validates the inputs, and tells whether their rows are in order, one input after the other.
bool validateSorted(std::span<const Input> inputs, SortKeys keys);

/// A step of a merge of sorted inputs, each of which has rows and may be followed by more.
struct MergeCut {
  /// For each input, how many rows cannot be preceded by any that are still to come.
  std::vector<int64_t> counts;
  /// The input whose last counted row is the greatest.
  size_t last = 0;
};

/// Counts about `targetRows` in all, or fewer if an input runs out.
MergeCut cutMerge(std::span<const Input> inputs, SortKeys keys, int64_t targetRows);

/// The rows of a sorted input whose keys equal those of `row`.
Range equalRows(const Input& input, SortKeys keys, int64_t row);

}  // namespace gx
