#include "rows/narrower.hpp"

#include <algorithm>
#include <limits>

#include "rows/copy.hpp"
#include "rows/dictionary.hpp"
#include "rows/flaw.hpp"
#include "rows/format.hpp"
#include "rows/validate.hpp"

namespace gx {
namespace {

constexpr int64_t kLeastValues = 4096;
constexpr int64_t kValuesPerRow = 4;

/// The indices that the column's rows hold, sorted and each once.
std::vector<int64_t> usedIndices(const Column& column) {
  std::vector<int64_t> used;
  for (int64_t row = 0; row < column.length; ++row) {
    if (!column.isNull(row)) used.push_back(column.integer(row));
  }
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  return used;
}

/// The values at sorted `indices`, validated.
std::vector<Cell> valuesAt(const Column& column, std::span<const int64_t> indices) {
  std::vector<Cell> values;
  const Column* chunk = column.children.data();
  int64_t first = 0;
  for (const int64_t index : indices) {
    for (; index - first >= chunk->length; ++chunk) first += chunk->length;
    validate(*chunk, {index - first, 1});
    values.push_back({chunk, index - first});
  }
  return values;
}

void dropFullBitmaps(Column& column) {
  if (!column.validity.empty() && countSetBits(column.validity.data(), 0, column.length) == column.length)
    column.validity = {};
  for (Column& child : column.children) dropFullBitmaps(child);
}

}  // namespace

void Narrower::narrow(const Layout& target, std::span<Column* const> columns) {
  if (!target.hasDictionary) return;
  if (target.kind != Kind::Dictionary) {
    for (size_t i = 0; i < target.children.size(); ++i) narrow(target.children[i], childrenAt(columns, i));
    return;
  }
  if (target.ordered || target.children[0].hasDictionary) return;
  // Neighbours that share a dictionary pay for it once, so their rows count together.
  while (!columns.empty()) {
    size_t count = 0;
    int64_t rows = 0;
    do {
      validateSizes(*columns[count]);
      rows += columns[count++]->length;
    } while (count < columns.size() && std::ranges::equal(columns[0]->children, columns[count]->children, isSameView));
    if (referentsOf(*columns[0]) >= std::max(kLeastValues, rows * kValuesPerRow)) {
      for (Column* column : columns.first(count)) narrowOne(target, *column);
    }
    columns = columns.subspan(count);
  }
}

void Narrower::narrowOne(const Layout& target, Column& column) {
  const std::vector<int64_t> used = usedIndices(column);
  // A bad index is for validate() to report, if its row is among those that are asked for.
  if (!used.empty() && (used.front() < 0 || used.back() >= referentsOf(column))) return;
  const std::vector<Cell> values = valuesAt(column, used);

  const Layout& layout = target.children[0];
  std::vector<Extent> extents(layout.index + layout.nodeCount);
  for (const auto [chunk, row] : values) measure(layout, *chunk, Range{row, 1}, extents.data());
  const auto outgrowsOffsets = [](Extent extent) {
    return std::max(extent.length, extent.dataBytes) > std::numeric_limits<int32_t>::max();
  };
  if (std::ranges::any_of(extents, outgrowsOffsets)) return;
  std::vector<Sink> sinks(extents.size());
  Column narrowed = allocate(layout, extents, sinks);
  for (const auto [chunk, row] : values) append(layout, *chunk, Range{row, 1}, sinks.data());
  finishStreaming();

  const int64_t width = column.layout->width;
  std::vector<uint8_t>& indices = memory_.emplace_back(column.length * width);
  for (int64_t row = 0; row < column.length; ++row) {
    const int64_t index = column.isNull(row) ? 0 : std::ranges::lower_bound(used, column.integer(row)) - used.begin();
    std::memcpy(&indices[row * width], &index, width);
  }
  dropFullBitmaps(narrowed);
  column.slots = indices;
  column.children = {std::move(narrowed)};
  column.isNarrowed = true;
}

Column Narrower::allocate(const Layout& layout, std::span<const Extent> extents, std::span<Sink> sinks) {
  const auto [length, dataBytes] = extents[layout.index];
  const std::span validity(memory_.emplace_back(layout.hasValidity() ? (length + 7) / 8 : 0));
  const std::span slots(memory_.emplace_back(layout.slotBytes(length)));
  const std::span data(memory_.emplace_back(dataBytes));
  sinks[layout.index] = {validity.data(), slots.data(), data.data(), length, dataBytes};

  Column column;
  column.layout = &layout;
  column.length = length;
  column.nullCount = -1;
  column.validity = validity;
  column.slots = slots;
  column.data = {data};
  for (const Layout& child : layout.children) column.children.push_back(allocate(child, extents, sinks));
  return column;
}

}  // namespace gx
