#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "rows/column.hpp"
#include "rows/copy.hpp"

namespace gx {

/// The slots of `width` bytes that are to be fetched while `rows` are copied, or null.
inline const uint8_t* slotsAhead(const uint8_t* slots, int64_t width, Picks rows) {
  return rows.ahead == 0 ? nullptr : slots + (rows.ahead * width);
}

/// The processor sees consecutive rows coming by itself.
inline const uint8_t* slotsAhead(const uint8_t*, int64_t, Range) { return nullptr; }

/// The characters of every `step`th row.
template <typename Rows>
void prefetchViewed(const Column& column, Rows rows, int64_t step) {
  if (column.data.empty()) return;
  const uint8_t* views = column.slots.data();
  const Bytes* buffers = column.data.data();
  const auto last = static_cast<uint32_t>(column.data.size() - 1);
  for (int64_t i = 0; i < rows.count; i += step) {
    const auto view = load<ViewSlot>(views, rows[i]);
    const uint32_t isLong = -static_cast<uint32_t>(view.size > ViewSlot::kInline);
    const Bytes buffer = buffers[std::min(view.buffer & isLong, last)];
    prefetchLine(buffer.data() + std::min<size_t>(view.offset & isLong, buffer.size()));
  }
}

inline void prefetchSlots(const Column& column, Range rows) {
  prefetchBytes(column.slots.data() + (rows.first * column.layout->width), rows.count * column.layout->width);
}

inline void prefetchCharacters(const Column& column, Range rows) {
  // Longer strings are read in order for long enough that the processor sees it, and a block of them would not fit.
  constexpr int64_t kLongString = 64;
  const Range characters = column.elements(rows);
  if (characters.count <= rows.count * kLongString)
    prefetchBytes(column.data[0].data() + characters.first, characters.count);
}

/// Brings the values of validated `rows` into the second-level cache. Of a nested column, it brings only the outermost.
inline void prefetch(const Column& column, Range rows) {
  if (rows.count == 0 || column.slots.empty() || column.kind() == Kind::Bits) return;
  if (column.uniformSize == 0) prefetchSlots(column, rows);
  if (column.kind() == Kind::Bytes) prefetchCharacters(column, rows);
  // Every other row reaches nearly all the lines of strings that lie one after another.
  if (column.kind() == Kind::View && !column.isAllInline) prefetchViewed(column, rows, 2);
}

/// Before strings are copied: fetches their share of the next block. A short selection is one of many, whose block is
/// too large for the cache, so it also asks for its own rows. Their misses then overlap, which in the copying loop they
/// do not.
inline void prefetchStrings(const Column& column, Picks rows) {
  constexpr int64_t kShortSelection = 256;
  if (rows.ahead != 0) prefetch(column, {rows.ahead, rows.count});
  if (rows.count > kShortSelection) return;
  const int64_t width = column.layout->width;
  for (int64_t i = 0; i < rows.count; ++i) __builtin_prefetch(column.slots.data() + (rows[i] * width));
  if (column.kind() == Kind::View) prefetchViewed(column, rows, 1);
  for (int64_t i = 0; column.kind() == Kind::Bytes && i < rows.count; ++i)
    prefetchLine(
        std::bit_cast<const uint8_t*>(std::bit_cast<uintptr_t>(column.data[0].data()) + column.offset(rows[i])));
}

}  // namespace gx
