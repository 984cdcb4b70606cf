#pragma once

#include <cstdint>
#include <span>

#include "rows/gather.hpp"

namespace gx {

struct SortItem {
  /// A normalised key: a number that orders rows, though it may not tell them apart.
  uint64_t key;
  RowRef ref;
};

/// Sorts by `key`, stably. `spare` is as long as `items`, and is overwritten.
void radixSort(std::span<SortItem> items, std::span<SortItem> spare, size_t threads = 1);

}  // namespace gx
