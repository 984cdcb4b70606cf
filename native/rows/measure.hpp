#pragma once

#include <algorithm>
#include <cstdint>

#include "rows/column.hpp"

namespace gx {

/// What one layout node needs: its rows, and the bytes of its data buffer.
struct Extent {
  int64_t length = 0;
  int64_t dataBytes = 0;

  void operator+=(const Extent& more) {
    length += more.length;
    dataBytes += more.dataBytes;
  }
};

template <typename Rows>
int64_t dataBytesOf(const Layout& target, const Column& column, Rows rows) {
  if (target.kind == Kind::DenseUnion) return rows.count * 4;
  int64_t total = 0;
  if (target.kind == Kind::Bytes && column.kind() == Kind::Bytes) {
    if constexpr (std::is_same_v<Rows, Range>) return column.elements(rows).count;
    if (column.uniformSize > 0) return rows.count * column.uniformSize;
    withOffsetType(*column.layout, [&]<typename Offset>(Offset) {
      const uint8_t* offsets = column.slots.data();
      // Unsigned, so that offsets which have changed cannot overflow.
      using Word = std::make_unsigned_t<Offset>;
      uint64_t sum = 0;
      for (int64_t i = 0; i < rows.count; ++i) sum += load<Word>(offsets, rows[i] + 1) - load<Word>(offsets, rows[i]);
      column.require(sum <= rows.count * column.data[0].size());
      total = static_cast<int64_t>(sum);
    });
  } else if (target.kind == Kind::View && column.kind() == Kind::View) {
    if (column.isAllInline) return 0;
    const uint8_t* views = column.slots.data();
    const uint8_t* validity = column.validity.empty() ? nullptr : column.validity.data();
    for (int64_t i = 0; i < rows.count; ++i) {
      const auto size = load<int32_t>(views, rows[i] * 4);
      const bool isValid = validity == nullptr || bitAt(validity, column.bitOffset + rows[i]);
      total += size & -static_cast<int32_t>(isValid & (size > ViewSlot::kInline));
    }
  } else if (target.kind == Kind::Bytes || target.kind == Kind::View) {
    const int64_t inlined = target.kind == Kind::View ? ViewSlot::kInline : 0;
    for (int64_t i = 0; i < rows.count; ++i) {
      const auto size = static_cast<int64_t>(column.bytes(rows[i]).size());
      if (size > inlined) total += size;
    }
  }
  return total;
}

/// Adds what `rows` need, once converted to `target`, to `extents`, which is indexed by layout node.
template <typename Rows>
void measure(const Layout& target, const Column& column, Rows rows, Extent* extents) {
  Extent& extent = extents[target.index];
  extent.length += rows.count;
  if (target.kind == Kind::Fixed) return;
  extent.dataBytes += dataBytesOf(target, column, rows);
  forEachChild(column, rows, [&](size_t child, auto childRows) {
    measure(target.children[child], column.children[child], childRows, extents);
  });
}

}  // namespace gx
