#pragma once

#include <cstdint>

#include "rows/column.hpp"

namespace gx {

/// Copies the picked values, of `width` bytes each, from the block that starts at `block`. See Sink for `isCold`.
void gatherSlots(uint8_t* to, const uint8_t* block, int64_t width, Picks rows, bool isCold);

/// Sets bits `at` and on of a zeroed bitmap to those of `rows`.
void copyBits(uint8_t* to, int64_t at, const uint8_t* bits, int64_t bitOffset, Range rows);
void copyBits(uint8_t* to, int64_t at, const uint8_t* bits, int64_t bitOffset, Picks rows);

}  // namespace gx
