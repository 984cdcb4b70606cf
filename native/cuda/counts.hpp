#pragma once

#include <cstdint>

#include "common/shared.hpp"

namespace gx {

// NOLINTNEXTLINE(performance-enum-size): kernels set it with an atomic of this size.
enum class Problem : uint32_t {
  None,
  /// `value` is a Flaw.
  Flawed,
  /// `value` is the partition number that is out of range.
  PartitionNumber,
  NullPartitionNumber,
  /// The node has `value` rows, more than there was room for.
  Overflow,
};

/// The first problem that a batch's kernels found. Those after it do nothing, and the host hears with the totals.
struct Status {
  Problem problem;
  /// The layout node concerned.
  uint32_t node;
  int64_t value;
};

/// How many items a kernel has. The host may know only a bound, so that it need not wait to launch the kernel.
struct Count {
  Status* status = nullptr;
  int64_t capacity = 0;
  /// Null when it is the capacity.
  const int64_t* exact = nullptr;

  [[nodiscard]] GX_SHARED int64_t get() const {
    if (status->problem != Problem::None) return 0;
    return exact == nullptr ? capacity : *exact;
  }

  /// Another count in the same batch.
  [[nodiscard]] Count of(int64_t items) const { return {status, items}; }
};

/// The sums of the first 0 to n of some numbers.
struct Prefix {
  static constexpr int64_t kTile = 1024;
  int64_t* withinTile = nullptr;
  int64_t* beforeTile = nullptr;

  GX_SHARED int64_t operator[](int64_t count) const { return withinTile[count] + beforeTile[count / kTile]; }
};

/// What a kernel needs to make a Prefix, with a block for each tile.
struct Scan {
  Count count;
  Prefix prefix;
  unsigned* tilesDone = nullptr;

  [[nodiscard]] GX_SHARED int64_t tiles() const { return (count.capacity / Prefix::kTile) + 1; }
};

/// The last index in [low, high) whose key is at most `value`, or else `low`. Keys must not fall.
template <typename KeyAt>
GX_SHARED int64_t lastAtMost(int64_t low, int64_t high, int64_t value, const KeyAt& keyAt) {
  while (high - low > 1) {
    const int64_t middle = low + ((high - low) / 2);
    if (keyAt(middle) <= value) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace gx
