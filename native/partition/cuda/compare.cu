#include "cuda/loops.cuh"

#include "partition/cuda/compare.hpp"
#include "partition/cuda/compare_cells.cuh"

namespace gx::kernels {

template <int Depth>
__device__ int compareRows(const KeyedRows& rows, int64_t first, int64_t second) {
  const FlatCell a = rows.tables[first];
  const FlatCell b = rows.tables[second];
  int order = 0;
  for (size_t k = 0; order == 0 && k < rows.keys.size(); ++k) {
    const SortKey& key = rows.keys[k];
    order = compareCells<Depth>(FlatCell{&a.column->children[key.column], a.row},
                                FlatCell{&b.column->children[key.column], b.row}, key);
  }
  return order;
}

template <int Depth>
struct FindDisorder {
  KeyedRows rows;
  uint32_t* found;

  __device__ void operator()(int64_t i) const {
    if (i > 0 && compareRows<Depth>(rows, i - 1, i) > 0) atomicCAS(found, 0U, 1U);
  }
};

const uint32_t* findDisorder(Batch& batch, const KeyedRows& rows) {
  auto* found = batch.filled<uint32_t>(1, 0);
  withWalkDepth(rows.height, [&](auto depth) {
    forEach(batch, rows.tables.level.count, FindDisorder<decltype(depth)::value>{rows, found});
  });
  return found;
}

/// A thread for each round and table. Each finds the last table for itself, which spares a launch.
template <int Depth>
struct TryCut {
  KeyedRows rows;
  int64_t firstReach;
  int64_t* cuts;

  __device__ void operator()(int64_t thread) const {
    const auto tables = static_cast<int64_t>(rows.tables.level.sources.size());
    const int64_t round = thread / tables;
    const int64_t table = thread % tables;
    const int64_t reach = firstReach << round;
    int64_t last = 0;
    for (int64_t other = 1; other < tables; ++other) {
      if (compareRows<Depth>(rows, endOf(other, reach) - 1, endOf(last, reach) - 1) < 0) last = other;
    }
    const int64_t first = endOf(table, 0);
    int64_t low = first;
    for (int64_t high = endOf(table, reach); low < high;) {
      const int64_t middle = (low + high) / 2;
      if (compareRows<Depth>(rows, middle, endOf(last, reach) - 1) > 0) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    int64_t* cut = cuts + (round * (tables + 1));
    cut[table] = low - first;
    if (table == 0) cut[tables] = last;
  }

  /// The number that follows those of the table's first `reach` rows.
  [[nodiscard]] __device__ int64_t endOf(int64_t table, int64_t reach) const {
    const Level& level = rows.tables.level;
    const bool isLast = table + 1 == static_cast<int64_t>(level.sources.size());
    const int64_t end = isLast ? level.count.capacity : level.sources[table + 1].firstNumber;
    return std::min(level.sources[table].firstNumber + reach, end);
  }
};

const int64_t* tryCuts(Batch& batch, const KeyedRows& rows, int64_t firstReach, int64_t rounds) {
  const auto tables = static_cast<int64_t>(rows.tables.level.sources.size());
  auto* cuts = batch.scratch<int64_t>(rounds * (tables + 1));
  withWalkDepth(rows.height, [&](auto depth) {
    forEach(batch, batch.count(rounds * tables), TryCut<decltype(depth)::value>{rows, firstReach, cuts});
  });
  return cuts;
}

}  // namespace gx::kernels
