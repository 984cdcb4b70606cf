#include "rows/cuda/survey.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "rows/flaw.hpp"

namespace gx {
namespace {

std::vector<Range> allRowsOf(std::span<Column* const> columns) {
  std::vector<Range> rows;
  rows.reserve(columns.size());
  for (const Column* column : columns) rows.push_back({0, column->length});
  return rows;
}

/// Room for the child rows of `taken` of `parents`: all there are if none is left out, and otherwise twice their share.
/// A dictionary's values may be taken many times over.
int64_t guessCapacity(int64_t taken, std::span<Column* const> parents, int64_t children) {
  constexpr int64_t kSlack = 4096;
  int64_t available = 0;
  for (const Column* parent : parents) available += parent->length;
  if (taken == 0 || taken == available) return taken == 0 ? 0 : children;
  const auto share =
      static_cast<int64_t>(std::ceil(static_cast<double>(children) * taken / std::max<int64_t>(available, 1)));
  return taken > available ? share + children : std::min(children, (2 * share) + kSlack);
}

}  // namespace

Survey::Survey(Batch& batch, const Layout& layout, std::span<Column* const> tables, const Level& rows,
               const Options& options)
    : format(layout, options.dictionaries),
      nodes(layout.nodeCount),
      batch_(batch),
      measurer_(batch),
      options_(options) {
  visit(layout, tables, rows, nullptr);
  measurer_.flush();
}

Level Survey::unordered(Batch& batch, const Layout& layout, std::span<const Range> rows) {
  const Work::Staged<Source> sources = batch.stage<Source>(rows.size());
  int64_t count = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    sources.host[i] = {count, rows[i].first};
    count += rows[i].count;
  }
  if (count >= int64_t{UINT32_MAX}) layout.fail("LIMIT_EXCEEDED", "has 2^32 values or more in one batch");
  return {batch.count(count), nullptr, {sources.device, rows.size()}};
}

int64_t Survey::unitOf(const Layout& layout, std::span<Column* const> columns) {
  uint64_t bits = 16 | layout.width;
  for (const Column* column : columns)
    bits |= column->length > 0 ? reinterpret_cast<uintptr_t>(column->slots.data()) : 0;
  return int64_t{1} << std::countr_zero(bits);
}

void Survey::visit(const Layout& layout, std::span<Column* const> columns, const Level& level,
                   const uint32_t* parentValidity) {
  Node& node = nodes[layout.index];
  node.cells = {level, batch_.described(columns)};
  node.unit = unitOf(layout, columns);
  bool& nullable = format.describe(layout, columns).nullable;
  nullable |= parentValidity != nullptr && layout.hasValidity();
  if (nullable) {
    node.validity = measurer_.gatherValidity(node.cells, parentValidity);
    node.validBefore = measurer_.countBits(level, node.validity);
  }
  const uint32_t* kept = options_.emptyNulls ? node.validity : nullptr;

  switch (layout.kind) {
    case Kind::Bits: node.booleans = measurer_.gatherBooleans(node.cells); break;
    case Kind::Bytes:
    case Kind::View:
      node.sizes = measurer_.sumBytes(node.cells, layout.kind == Kind::View ? ViewSlot::kInline : 0, kept);
      node.bytesBefore = measurer_.totalsOf(level, node.sizes);
      break;
    case Kind::List: node.sizes = visitOwned(layout, columns, 0, kept); break;
    case Kind::FixedList: visitOwned(layout, columns, 0, nullptr); break;
    case Kind::DenseUnion: {
      std::vector<Prefix> variantRows(layout.children.size());
      for (size_t child = 0; child < variantRows.size(); ++child)
        variantRows[child] = visitOwned(layout, columns, child, nullptr);
      node.variantRows = batch_.upload(variantRows);
      break;
    }
    case Kind::Dictionary: visitValues(layout, columns); break;
    default:
      for (size_t child = 0; child < layout.children.size(); ++child)
        visit(layout.children[child], childrenAt(columns, child), level, kept);
  }
}

/// Visits a child that has a level of its own, and returns the sums of its rows.
Prefix Survey::visitOwned(const Layout& layout, std::span<Column* const> columns, size_t child, const uint32_t* kept) {
  const Layout& childLayout = layout.children[child];
  const Cells& parents = nodes[layout.index].cells;
  const std::vector<Column*> children = childrenAt(columns, child);
  const Level all = unordered(batch_, childLayout, allRowsOf(children));

  const int64_t taken = parents.level.count.capacity;
  int64_t capacity = layout.kind == Kind::DenseUnion ? taken : taken * layout.width;
  if (layout.kind == Kind::List) capacity = guessCapacity(taken, columns, all.count.capacity);
  if (const auto known = options_.capacities.find(childLayout.index); known != options_.capacities.end()) {
    capacity = known->second;
  }
  const auto variant = static_cast<int>(child);
  const Prefix rows = measurer_.sumChildRows(parents, variant, kept);
  visit(childLayout, children, measurer_.expand(parents, variant, rows, all.sources, capacity, childLayout.index),
        nullptr);
  return rows;
}

void Survey::visitValues(const Layout& layout, std::span<Column* const> columns) {
  const Layout& values = layout.children[0];
  const DictionarySources sources(columns);
  const Level all = unordered(batch_, values, allRowsOf(sources.chunks));
  std::vector<int64_t> firstOfOwner{0};
  for (const Column* owner : sources.owners) firstOfOwner.push_back(firstOfOwner.back() + referentsOf(*owner));
  std::vector<int64_t> firstNumbers(columns.size());
  std::ranges::transform(sources.ownerOf, firstNumbers.begin(), [&](size_t owner) { return firstOfOwner[owner]; });

  Node& node = nodes[layout.index];
  node.dictionary.size = all.count;
  node.dictionary.firstNumbers = batch_.upload(firstNumbers);
  if (sources.chunks.size() > 1)
    kernels::unify(batch_, {all, batch_.described(sources.chunks)}, values.height, node.dictionary);
  if (layout.ordered && sources.owners.size() > 1) restoreOrder(layout, sources, node.dictionary);
  visit(values, sources.chunks,
        kernels::chooseValues(batch_, node.cells, all.sources, format.mayTrim(layout), node.dictionary), nullptr);
}

/// A topological sort is sequential, so the host does it, at the price of another wait. Only codes make the trip.
void Survey::restoreOrder(const Layout& layout, const DictionarySources& sources, DeviceDictionary& dictionary) {
  const std::span<const uint32_t> codes = batch_.download(dictionary.codes, dictionary.size.capacity);
  if (batch_.fetchTotals().problem != Problem::None || codes.empty()) return;
  std::vector<Codes> orders;
  auto next = codes.begin();
  for (const Column* owner : sources.owners) {
    orders.emplace_back(next, next + referentsOf(*owner));
    next += referentsOf(*owner);
  }
  const Codes positions = positionsInOrder(layout, orders, size_t{std::ranges::max(codes)} + 1);
  kernels::renumber(batch_, batch_.upload(positions), dictionary);
}

}  // namespace gx
