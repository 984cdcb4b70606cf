#pragma once

#include <cstdint>

#include "rows/column.hpp"

namespace gx {

/// Whether none of `rows` ends before it starts.
template <typename Offset>
bool areInOrder(const uint8_t* offsets, Range rows) {
  Offset backwards = 0;
  for (int64_t row = rows.first; row < rows.end(); ++row)
    backwards |= load<Offset>(offsets, row + 1) < load<Offset>(offsets, row);
  return backwards == 0;
}

}  // namespace gx
