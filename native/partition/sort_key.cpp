#include "partition/sort_key.hpp"

namespace gx {
namespace {

uint64_t decimalKey(Bytes value) {
  const WideDecimal wide(value);
  if (wide.significantBytes() <= 8) return loadUnaligned<uint64_t>(wide.bytes) ^ kSignBit;
  return value.back() >= 0x80 ? 0 : kTopKey;
}

uint64_t ascendingKey(Cell cell, size_t skipped) {
  const Column& column = *cell.column;
  if (column.layout->height > 0) return 0;
  if (column.kind() == Kind::Bits) return column.boolean(cell.row) ? 2 : 1;
  switch (column.layout->meaning) {
    case Meaning::Unsigned: return column.integer(cell.row);
    case Meaning::Float: return floatKey(floatAt(column, cell.row));
    case Meaning::Decimal: return decimalKey(column.bytes(cell.row));
    case Meaning::Opaque: return bytesKey(column.bytes(cell.row).subspan(skipped));
    default: return column.integer(cell.row) ^ kSignBit;
  }
}

}  // namespace

uint64_t normalisedKey(Cell cell, const SortKey& order, size_t skipped) {
  if (cell.isNull()) return order.nullsFirst ? 0 : kTopKey;
  return ascendingKey(cell, skipped) ^ (order.descending ? kTopKey : 0);
}

void makeItems(const Column& column, uint32_t table, Range rows, const SortKey& order, SortItem* items) {
  const auto fill = [=](auto keyAt) {
    for (int64_t i = 0; i < rows.count; ++i) items[i] = {keyAt(rows[i]), {table, static_cast<uint32_t>(rows[i])}};
  };
  const Layout& layout = *column.layout;
  const bool isSigned = layout.meaning == Meaning::Signed || layout.meaning == Meaning::Temporal;
  if (layout.kind != Kind::Fixed || !isSigned || layout.width < 4 || !column.validity.empty()) {
    fill([&](int64_t row) { return normalisedKey(Cell{&column, row}.decoded(), order, 0); });
    return;
  }
  const uint64_t flipped = kSignBit ^ (order.descending ? kTopKey : 0);
  withOffsetType(layout, [&]<typename Integer>(Integer) {
    fill([flipped, slots = column.slots.data()](int64_t row) { return int64_t{load<Integer>(slots, row)} ^ flipped; });
  });
}

Doubt doubtOf(uint64_t key, Cell cell, size_t skipped) {
  // Nulls share their key with the most extreme values, and so do nested values and decimals that outgrow it.
  if (key == 0 || key == kTopKey) return Doubt::Everything;
  const Column& column = *cell.column;
  const bool isString = column.kind() != Kind::Bits && column.layout->meaning == Meaning::Opaque;
  return isString && column.bytes(cell.row).size() > skipped + kKeyBytes ? Doubt::LaterBytes : Doubt::None;
}

}  // namespace gx
