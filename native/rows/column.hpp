#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "rows/bits.hpp"
#include "rows/change.hpp"
#include "rows/layout.hpp"

namespace gx {

using Bytes = std::span<const uint8_t>;

/// Consecutive rows.
struct Range {
  int64_t first = 0;
  int64_t count = 0;
  GX_SHARED int64_t operator[](int64_t i) const { return first + i; }
  [[nodiscard]] GX_SHARED int64_t end() const { return first + count; }
};

/// Chosen rows of the block that starts at `first`.
struct Picks {
  int64_t first = 0;
  int64_t count = 0;
  const uint16_t* at = nullptr;
  /// Picked rows are read out of order, which the processor cannot foresee. So while they are copied, `count` validated
  /// rows of the next block are fetched in order, from this one on. 0 if there are none.
  int64_t ahead = 0;
  GX_SHARED int64_t operator[](int64_t i) const { return first + at[i]; }
};

/// One slot of a View column. Values of up to 12 bytes start at `prefix` and run on over the next two fields.
struct ViewSlot {
  static constexpr int32_t kInline = 12;
  int32_t size;
  uint32_t prefix;
  int32_t buffer;
  int32_t offset;
};

/// Which child holds a union's row, and at which of its rows.
struct Variant {
  int child;
  int64_t row;
};

/// A borrowed Arrow array. Call validate() on the rows first. On the host, its accessors throw if they have changed
/// since, and would lead outside the buffers.
/// The parameters let a copy of it lie in device memory; see FlatColumn.
template <typename LayoutType, template <typename> typename List>
struct BasicColumn {
  const LayoutType* layout = nullptr;
  int64_t length = 0;
  /// Negative when it is not known.
  int64_t nullCount = 0;
  /// Applies to `validity` and to Bits; all other buffers start at row 0.
  int64_t bitOffset = 0;
  /// Whether Bits take a byte each, as they do in libcudf. They then start at row 0 too.
  bool bytePerBit = false;
  /// Empty when no row is null.
  Bytes validity;
  Bytes slots;
  /// The characters of Bytes, the offsets of a DenseUnion, or the buffers that views point into.
  List<Bytes> data;
  /// For a Dictionary, the chunks of its values.
  List<BasicColumn> children;
  /// For Bytes, where it is known that all the rows in use have one size; otherwise 0.
  int64_t uniformSize = 0;
  /// For a View, whether it is known that no row in use points into a data buffer.
  bool isAllInline = false;
  /// For Bytes or a View, whether its rows are validated only as they are measured; see validateAndSurvey().
  bool isUnchecked = false;
  /// For a Dictionary, whether the values that no row uses have been left out; see Narrower.
  bool isNarrowed = false;
  /// For a Dictionary that was unified with others, the code of each index.
  const uint32_t* codes = nullptr;
  /// For a Dictionary in a Target, the values in all its chunks.
  int64_t valueCount = 0;

  static constexpr bool kIsOnHost = std::is_same_v<LayoutType, Layout>;

  GX_SHARED void require([[maybe_unused]] bool isUnchanged) const {
#if !defined(GX_IN_KERNEL)
    if constexpr (kIsOnHost) requireUnchanged(isUnchanged, *layout);
#endif
  }

  [[nodiscard]] GX_SHARED Kind kind() const { return layout->kind; }

  [[nodiscard]] GX_SHARED bool isNull(int64_t row) const {
    return validity.empty() ? kind() == Kind::Null : !bitAt(validity.data(), bitOffset + row);
  }

  [[nodiscard]] GX_SHARED bool boolean(int64_t row) const {
    return bytePerBit ? slots[row] != 0 : bitAt(slots.data(), bitOffset + row);
  }

  /// A slot of up to 8 bytes, extended according to its sign.
  [[nodiscard]] GX_SHARED int64_t integer(int64_t row) const {
    const bool isUnsigned = layout->meaning == Meaning::Unsigned;
    const uint8_t* base = slots.data();
    switch (layout->width) {
      case 1: return isUnsigned ? int64_t{load<uint8_t>(base, row)} : int64_t{load<int8_t>(base, row)};
      case 2: return isUnsigned ? int64_t{load<uint16_t>(base, row)} : int64_t{load<int16_t>(base, row)};
      case 4: return isUnsigned ? int64_t{load<uint32_t>(base, row)} : int64_t{load<int32_t>(base, row)};
      default: return load<int64_t>(base, row);
    }
  }

  [[nodiscard]] GX_SHARED int64_t offset(int64_t row) const {
    return layout->width == 4 ? load<int32_t>(slots.data(), row) : load<int64_t>(slots.data(), row);
  }

  /// The child's elements, or the characters, that belong to `rows`.
  [[nodiscard]] GX_SHARED Range elements(Range rows) const {
    if (kind() == Kind::FixedList) return {rows.first * layout->width, rows.count * layout->width};
    if (rows.count == 0) return {};
    if (!kIsOnHost) return between(rows, 0);
    return between(rows, kind() == Kind::List ? children[0].length : static_cast<int64_t>(data[0].size()));
  }

  /// From the first offset of `rows` to their last, which on the host must not pass `limit`.
  [[nodiscard]] GX_SHARED Range between(Range rows, int64_t limit) const {
    const auto first = static_cast<uint64_t>(readOnce(offset(rows.first)));
    const auto end = static_cast<uint64_t>(readOnce(offset(rows.end())));
    require(first <= end && end <= static_cast<uint64_t>(limit));
    return {static_cast<int64_t>(first), static_cast<int64_t>(end - first)};
  }

  /// For a `uniformSize`: the characters of `rows`.
  [[nodiscard]] GX_SHARED Bytes uniformCharacters(Range rows) const {
    const auto first = static_cast<uint64_t>(readOnce(offset(rows.first)));
    require(first <= data[0].size() && static_cast<uint64_t>(rows.count * uniformSize) <= data[0].size() - first);
    return data[0].subspan(first);
  }

  [[nodiscard]] GX_SHARED ViewSlot view(int64_t row) const {
    const auto slot = load<ViewSlot>(slots.data(), row);
    return {readOnce(slot.size), slot.prefix, readOnce(slot.buffer), readOnce(slot.offset)};
  }

  /// The value of a Fixed, Bytes or View row.
  [[nodiscard]] GX_SHARED Bytes bytes(int64_t row) const {
    if (kind() == Kind::Fixed) return slots.subspan(row * layout->width, layout->width);
    if (kind() == Kind::Bytes) {
      const Range characters = between({row, 1}, static_cast<int64_t>(data[0].size()));
      return data[0].subspan(characters.first, characters.count);
    }
    // The view under a null may point anywhere.
    if (isNull(row)) return {};
    const ViewSlot slot = view(row);
    const size_t size = static_cast<uint32_t>(slot.size);
    if (size <= ViewSlot::kInline) return slots.subspan((row * sizeof(slot)) + sizeof(slot.size), size);
    const size_t buffer = static_cast<uint32_t>(slot.buffer);
    const size_t first = static_cast<uint32_t>(slot.offset);
    require(slot.size > 0 && buffer < data.size() && first + size <= data[buffer].size());
    return data[buffer].subspan(first, size);
  }

  /// The parts of a Variant, unchecked.
  [[nodiscard]] GX_SHARED int variant(int64_t row) const { return layout->childOfCode[slots[row]]; }
  [[nodiscard]] GX_SHARED int64_t variantRow(int64_t row) const {
    return kind() == Kind::DenseUnion ? load<int32_t>(data[0].data(), row) : row;
  }

  [[nodiscard]] GX_SHARED Variant variantAt(int64_t row) const { return variantAt(row, readOnce(variant(row))); }

  /// For a row whose child is known.
  [[nodiscard]] GX_SHARED Variant variantAt(int64_t row, int child) const {
    const int64_t at = readOnce(variantRow(row));
    require(child >= 0 && at >= 0 && at < children[child].length);
    return {child, at};
  }

  [[nodiscard]] GX_SHARED uint32_t code(int64_t row) const {
    const int64_t index = readOnce(integer(row));
    require(static_cast<uint64_t>(index) < static_cast<uint64_t>(valueCount));
    return codes == nullptr ? static_cast<uint32_t>(index) : codes[index];
  }
};

template <typename T>
using Vector = std::vector<T>;
using Column = BasicColumn<Layout, Vector>;

/// A column of the kind Null, with one row.
const Column& nullColumn();

/// One value.
template <typename ColumnType>
struct BasicCell {
  const ColumnType* column;
  int64_t row;

  [[nodiscard]] GX_SHARED bool isNull() const { return column->isNull(row); }

  /// The value itself, where this is an index into a dictionary.
  [[nodiscard]] GX_SHARED BasicCell decoded() const {
    BasicCell cell = *this;
    while (cell.column->kind() == Kind::Dictionary) {
      if (cell.isNull()) return cell.asNull();
      const ColumnType& indices = *cell.column;
      const ColumnType* end = indices.children.data() + indices.children.size();
      cell = {indices.children.data(), readOnce(indices.integer(cell.row))};
      for (indices.require(cell.row >= 0 && cell.column != end); cell.row >= cell.column->length;) {
        cell.row -= cell.column->length;
        ++cell.column;
        indices.require(cell.column != end);
      }
    }
    return cell;
  }

  /// A null that stays one. An index whose bit was set meanwhile would be taken for a value.
  [[nodiscard]] GX_SHARED BasicCell asNull() const {
#if !defined(GX_IN_KERNEL)
    if constexpr (ColumnType::kIsOnHost) return {&nullColumn(), 0};
#endif
    return *this;
  }
};

using Cell = BasicCell<Column>;

/// Calls `visit(child, childRows)` for everything that `rows` own in the children, in order. A dictionary's values
/// are not owned by its rows.
template <typename Rows, typename Visit>
void forEachChild(const Column& column, Rows rows, const Visit& visit) {
  switch (column.kind()) {
    case Kind::Struct:
    case Kind::SparseUnion:
      for (size_t child = 0; child < column.children.size(); ++child) visit(child, rows);
      break;
    case Kind::List:
    case Kind::FixedList:
      if constexpr (std::is_same_v<Rows, Range>) {
        visit(0, column.elements(rows));
      } else {
        for (int64_t i = 0; i < rows.count; ++i) visit(0, column.elements({rows[i], 1}));
      }
      break;
    case Kind::DenseUnion:
      for (int64_t i = 0; i < rows.count; ++i) {
        const auto [child, row] = column.variantAt(rows[i]);
        visit(child, Range{row, 1});
      }
      break;
    default: break;
  }
}

/// Calls `use(Offset{})` with the integer type of an offsets buffer.
template <typename Use>
void withOffsetType(const Layout& layout, const Use& use) {
  if (layout.width == 4) {
    use(int32_t{});
  } else {
    use(int64_t{});
  }
}

}  // namespace gx
