#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "memory/buffer.hpp"
#include "partition/placement.hpp"
#include "rows/arrangement.hpp"
#include "rows/dictionary.hpp"
#include "rows/packed.hpp"

namespace gx {

struct Input {
  Column table;
  Range rows;
  /// Whether its buffers are in a pooled block.
  bool isPacked = false;
};

/// One call of the fused partition-and-pack kernel. The inputs are treated as one table.
struct Job {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  /// The layout of the results, to which the inputs are converted.
  const Layout* layout = nullptr;
  std::vector<Input> inputs;
  Placement placement;
  /// Only check that every row can be placed, and keep them all in partition 0.
  bool together = false;
  bool keepEmpty = false;
  DictionaryMode dictionaries = DictionaryMode::Trim;
  int64_t pieceBytes = kUnlimited;
  /// The last input is cut short, to no less than a row, so that it adds about this much at most.
  int64_t budgetBytes = kUnlimited;
  Arrangement arrangement;

  /// In place of a placement: keys to sort the rows by, or which rows of the only input to take.
  std::vector<SortKey> order;
  std::vector<uint32_t> picks;
  /// On the CPU only.
  size_t threads = 1;

  [[nodiscard]] bool isScattered() const { return placement.partitions > 1 && !together; }
};

struct Outcome {
  std::vector<Packed> pieces;
  /// How many of the last input's rows were taken.
  int64_t rowsTaken = 0;
};

/// Validates the inputs, then partitions them into buffers from `pool`. Keeps the order of rows within a partition.
Outcome partitionAndPack(Job& job, Pool& pool);

}  // namespace gx
