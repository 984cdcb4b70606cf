#pragma once

#include <cstdint>

#include "rows/column.hpp"

namespace gx {

/// What can be wrong with the contents of a column's buffers.
enum class Flaw : uint8_t { None, Backwards, Offsets, ViewSize, View, TypeCode, Variant, Index, NullCount };

/// Throws CORRUPT_DATA.
[[noreturn]] void refuse(const Layout& layout, Flaw flaw);

/// How many characters, elements or dictionary values there are for a column's slots to point at.
template <typename ColumnType>
GX_SHARED int64_t referentsOf(const ColumnType& column) {
  if (column.kind() == Kind::Bytes) return static_cast<int64_t>(column.data[0].size());
  int64_t length = 0;
  for (size_t i = 0; i < column.children.size(); ++i) length += column.children[i].length;
  return length;
}

template <typename ColumnType>
GX_SHARED Flaw viewFlaw(const ColumnType& column, int64_t row) {
  if (column.isNull(row)) return Flaw::None;
  const ViewSlot view = column.view(row);
  if (view.size <= ViewSlot::kInline) return view.size < 0 ? Flaw::ViewSize : Flaw::None;
  const bool isInside = view.buffer >= 0 && static_cast<size_t>(view.buffer) < column.data.size() && view.offset >= 0 &&
                        int64_t{view.offset} + view.size <= static_cast<int64_t>(column.data[view.buffer].size());
  return isInside ? Flaw::None : Flaw::View;
}

template <typename ColumnType>
GX_SHARED Flaw variantFlaw(const ColumnType& column, int64_t row) {
  const int child = readOnce(column.variant(row));
  if (child < 0) return Flaw::TypeCode;
  const int64_t at = column.variantRow(row);
  return at >= 0 && at < column.children[child].length ? Flaw::None : Flaw::Variant;
}

/// Checks one row, but not its children. The buffers' sizes must have been validated.
template <typename ColumnType>
GX_SHARED Flaw flawAt(const ColumnType& column, int64_t row, int64_t referents) {
  switch (column.kind()) {
    case Kind::Bytes:
    case Kind::List:
      if (column.offset(row + 1) < column.offset(row)) return Flaw::Backwards;
      return column.offset(row) >= 0 && column.offset(row + 1) <= referents ? Flaw::None : Flaw::Offsets;
    case Kind::View: return viewFlaw(column, row);
    case Kind::SparseUnion:
    case Kind::DenseUnion: return variantFlaw(column, row);
    case Kind::Dictionary: {
      const bool isInside = static_cast<uint64_t>(column.integer(row)) < static_cast<uint64_t>(referents);
      return isInside || column.isNull(row) ? Flaw::None : Flaw::Index;
    }
    default: return Flaw::None;
  }
}

}  // namespace gx
