#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "partition/placement.hpp"

namespace gx {

/// A number for a row that says on which side of a boundary it falls. Multiples of the golden ratio spread more evenly
/// than random numbers.
GX_SHARED uint32_t lotOf(int64_t row) { return static_cast<uint32_t>(row) * 0x9E3779B9U; }

/// The partition of a row whose key equals the boundaries from `first` up to `end`.
GX_SHARED uint16_t placeTied(const uint32_t* shares, int64_t first, int64_t end, uint32_t lot) {
  while (first < end) {
    const int64_t middle = (first + end) / 2;
    if (lot < shares[middle]) {
      end = middle;
    } else {
      first = middle + 1;
    }
  }
  return static_cast<uint16_t>(first);
}

/// Lets the rows whose key equals a boundary of a Range fall on both sides of it, so that one key can fill several
/// partitions.
class TieBreaker {
 public:
  explicit TieBreaker(const Placement& placement);

  /// For each boundary, the first with the same key.
  [[nodiscard]] std::span<const uint16_t> firstEqual() const { return firstEqual_; }

  /// Lowers some of the `ids` that place() has given `rows`.
  void apply(const Column& table, Range rows, int64_t rowsBefore, uint16_t* ids) const;

 private:
  const Placement& placement_;
  std::vector<uint16_t> firstEqual_;
};

}  // namespace gx
