#pragma once

#include <algorithm>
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

/// Every other row is enough to reach nearly all the lines of strings that lie one after another.
inline void prefetchViewed(const Column& column, Range rows) {
  if (column.data.empty()) return;
  const uint8_t* views = column.slots.data();
  const Bytes* buffers = column.data.data();
  const auto last = static_cast<uint32_t>(column.data.size() - 1);
  for (int64_t row = rows.first; row < rows.end(); row += 2) {
    const auto view = load<ViewSlot>(views, row);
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
  if (characters.count <= rows.count * kLongString) prefetchBytes(column.data[0].data() + characters.first, characters.count);
}

/// Brings the values of validated `rows` into the second-level cache. Of a nested column, it brings only the outermost.
inline void prefetch(const Column& column, Range rows) {
  if (rows.count == 0 || column.slots.empty() || column.kind() == Kind::Bits) return;
  if (column.uniformSize == 0) prefetchSlots(column, rows);
  if (column.kind() == Kind::Bytes) prefetchCharacters(column, rows);
  if (column.kind() == Kind::View && !column.isAllInline) prefetchViewed(column, rows);
}

}  // namespace gx
