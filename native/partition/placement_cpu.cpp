#include <algorithm>
#include <string>

#include "partition/hash_cpu.hpp"
#include "partition/key_loop.hpp"
#include "partition/place_row.hpp"
#include "rows/validate.hpp"

namespace gx {
namespace {

void checkBoundaries(const Placement& placement) {
  const Column& boundaries = placement.boundaries;
  if (boundaries.children.size() != placement.keys.size() || boundaries.length + 1 != placement.partitions) {
    throw Error("INTERNAL", "the boundaries do not suit the placement");
  }
  validate(boundaries, {0, boundaries.length});
  for (int64_t row = 1; row < boundaries.length; ++row) {
    if (compareWithBoundary<kMaxDepth>(
            placement, [&](size_t k) { return Cell{&boundaries.children[k], row}; }, row - 1) < 0) {
      throw Error("INVALID_ARGUMENT", "boundaries must be sorted by the keys, but row " + std::to_string(row) +
                                          " sorts before row " + std::to_string(row - 1));
    }
  }
}

bool hasNestedKey(const Placement& placement, const Column& table) {
  const auto isNested = [](const Column& column) { return column.layout->height > 0; };
  return std::ranges::any_of(placement.boundaries.children, isNested) ||
         std::ranges::any_of(placement.keys, [&](const SortKey& key) { return isNested(table.children[key.column]); });
}

uint16_t placeByNumber(const Column& numbers, int64_t row, uint32_t partitions) {
  const Cell cell = Cell{&numbers, row}.decoded();
  if (cell.isNull()) refusePartitionNumber(*numbers.layout, std::nullopt, partitions);
  const int64_t number = readOnce(cell.column->integer(cell.row));
  if (static_cast<uint64_t>(number) >= partitions) refusePartitionNumber(*numbers.layout, number, partitions);
  return static_cast<uint16_t>(number);
}

}  // namespace

void refusePartitionNumber(const Layout& layout, std::optional<int64_t> number, uint32_t partitions) {
  if (!number) layout.fail("INVALID_ARGUMENT", "holds a null where a partition number is needed");
  const bool isUnsigned = (layout.children.empty() ? layout : layout.children[0]).meaning == Meaning::Unsigned;
  const std::string shown = isUnsigned ? std::to_string(static_cast<uint64_t>(*number)) : std::to_string(*number);
  layout.fail("INVALID_ARGUMENT", "holds " + shown + ", but the partitions are 0 to " + std::to_string(partitions - 1));
}

void checkPlacement(const Placement& placement, const Layout& layout) {
  const bool needsKeys = placement.rule != Rule::Single && placement.rule != Rule::RoundRobin;
  if (placement.partitions == 0 || placement.partitions > Placement::kMaxPartitions ||
      needsKeys == placement.keys.empty() ||
      std::ranges::any_of(placement.keys, [&](const SortKey& key) { return key.column >= layout.children.size(); })) {
    throw Error("INTERNAL", "the placement does not suit the table");
  }
  if (placement.rule == Rule::Range) checkBoundaries(placement);
}

void place(const Placement& placement, const Column& table, Range rows, int64_t rowsBefore, uint16_t* ids) {
  switch (placement.rule) {
    case Rule::Single: std::fill_n(ids, rows.count, 0); break;
    case Rule::RoundRobin:
      for (int64_t i = 0, next = (placement.seed + rowsBefore) % placement.partitions; i < rows.count; ++i) {
        ids[i] = static_cast<uint16_t>(next);
        if (++next == placement.partitions) next = 0;
      }
      break;
    case Rule::ByColumn:
      for (int64_t i = 0; i < rows.count; ++i) {
        ids[i] = placeByNumber(table.children[placement.keys[0].column], rows[i], placement.partitions);
      }
      break;
    case Rule::Range:
      forEachRow(rows, hasNestedKey(placement, table),
                 [&]<int Depth>(int64_t i) { ids[i] = placeInRange<Depth>(placement, table, rows[i]); });
      break;
    default: placeByHash(placement, table, rows, ids);
  }
}

}  // namespace gx
