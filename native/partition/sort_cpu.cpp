#include <algorithm>
#include <memory>
#include <numeric>
#include <ranges>

#include "common/parallel.hpp"
#include "partition/sort.hpp"
#include "partition/sort_key.hpp"
#include "rows/validate.hpp"

namespace gx {
namespace {

/// Sorts by one normalised key at a time, and compares values only where those leave doubt. Equal rows keep their
/// order.
class Sorter {
 public:
  using Items = std::span<SortItem>;

  Sorter(std::span<const Input> inputs, SortKeys keys, Items items, Items spare)
      : inputs_(inputs), keys_(keys), items_(items), spare_(spare) {}

  void run(size_t threads) const {
    std::vector<size_t> starts{0};
    for (const Input& input : inputs_) starts.push_back(starts.back() + input.rows.count);
    inParallel(threads, inputs_.size(), [&](size_t table, size_t) {
      const Input& input = inputs_[table];
      makeItems(input.table.children[keys_[0].column], table, input.rows, keys_[0], items_.data() + starts[table]);
    });
    radixSort(items_, spare_, threads);

    // Each share ends with a whole group of equal keys.
    std::vector<Items> shares;
    for (Items rest = items_; !rest.empty(); rest = rest.subspan(shares.back().size())) {
      const uint64_t last = rest[std::min(rest.size() - 1, items_.size() / (4 * threads))].key;
      shares.emplace_back(rest.begin(), std::ranges::upper_bound(rest, last, {}, &SortItem::key));
    }
    inParallel(threads, shares.size(), [&](size_t share, size_t) { breakTies(shares[share], 0, 0); });
  }

 private:
  /// Beyond so many bytes strings are compared, which bounds the depth of the calls.
  static constexpr size_t kMostSkipped = 16 * kKeyBytes;

  [[nodiscard]] Cell cellOf(const SortItem& item, size_t level) const {
    return Cell{&inputs_[item.ref.table].table.children[keys_[level].column], item.ref.row}.decoded();
  }

  /// `items` are equal in the keys before `level`, and in the first `skipped` bytes of that one.
  void sort(Items items, size_t level, size_t skipped) const {
    for (SortItem& item : items) item.key = normalisedKey(cellOf(item, level), keys_[level], skipped);
    radixSort(items, spare_.subspan(items.data() - items_.data(), items.size()));
    breakTies(items, level, skipped);
  }

  void breakTies(Items items, size_t level, size_t skipped) const {
    for (auto first = items.begin();
         (first = std::ranges::adjacent_find(first, items.end(), {}, &SortItem::key)) != items.end();) {
      const uint64_t key = first->key;
      const Items equal(first,
                        std::find_if(first, items.end(), [key](const SortItem& item) { return item.key != key; }));
      const Doubt doubt = doubtOf(key, cellOf(*first, level), skipped);
      if (doubt == Doubt::None) {
        if (level + 1 < keys_.size()) sort(equal, level + 1, 0);
      } else if (doubt == Doubt::LaterBytes && skipped + (level * kKeyBytes) < kMostSkipped) {
        sort(equal, level, skipped + kKeyBytes);
      } else {
        sortByComparing(equal, level);
      }
      first += std::ssize(equal);
    }
  }

  void sortByComparing(Items items, size_t level) const {
    const auto isBefore = [this, rest = keys_.subspan(level)](const SortItem& a, const SortItem& b) {
      const int order = compareRows(rest, inputs_[a.ref.table].table, a.ref.row, inputs_[b.ref.table].table, b.ref.row);
      return order == 0 ? a.ref < b.ref : order < 0;
    };
    if (!std::ranges::is_sorted(items, isBefore)) std::ranges::sort(items, isBefore);
  }

  std::span<const Input> inputs_;
  SortKeys keys_;
  Items items_;
  Items spare_;
};

/// How many rows of a sorted input come before a row of `table`, or with `orEqual` do not come after it.
int64_t countBefore(const Input& input, SortKeys keys, const Column& table, int64_t row, bool orEqual) {
  const auto rows = std::views::iota(int64_t{0}, input.rows.count);
  const auto isBefore = [&](int64_t i) {
    return compareRows(keys, input.table, input.rows[i], table, row) < (orEqual ? 1 : 0);
  };
  return std::ranges::partition_point(rows, isBefore) - rows.begin();
}

}  // namespace

int compareRows(SortKeys keys, const Column& a, int64_t rowA, const Column& b, int64_t rowB) {
  for (const SortKey& key : keys) {
    const Cell first{&a.children[key.column], rowA};
    const Cell second{&b.children[key.column], rowB};
    const bool isFlat = first.column->layout->height == 0;
    const int order = isFlat ? compareKeys<0>(first, second, key) : compareKeys<kMaxDepth>(first, second, key);
    if (order != 0) return order;
  }
  return 0;
}

std::span<const RowRef> sortRows(std::span<const Input> inputs, SortKeys keys, size_t threads, Scratch& scratch) {
  size_t count = 0;
  for (const Input& input : inputs) count += input.rows.count;
  Scratch own;
  const std::span items(std::pmr::polymorphic_allocator<SortItem>(&own).allocate(count), count);
  // The result takes the place of the spare items.
  void* spare = scratch.allocate(count * sizeof(SortItem));
  Sorter(inputs, keys, items, {static_cast<SortItem*>(spare), count}).run(threads);
  auto* rows = static_cast<RowRef*>(spare);
  for (size_t i = 0; i < count; ++i) std::construct_at(rows + i, items[i].ref);
  return {rows, count};
}

bool validateSorted(std::span<const Input> inputs, SortKeys keys) {
  Cell previous{nullptr, 0};
  for (const auto& [table, rows, isPacked] : inputs) {
    validate(table, rows);
    for (int64_t row = rows.first; row < rows.end(); previous = {&table, row++}) {
      if (previous.column != nullptr && compareRows(keys, *previous.column, previous.row, table, row) > 0) return false;
    }
  }
  return true;
}

MergeCut cutMerge(std::span<const Input> inputs, SortKeys keys, int64_t targetRows) {
  MergeCut cut{std::vector<int64_t>(inputs.size())};
  // Each input is looked into as far as its share of the target, and further while the others add too little.
  for (int64_t reach = std::max<int64_t>(targetRows / std::ssize(inputs), 1);; reach *= 2) {
    const auto rowOf = [&](size_t i) { return inputs[i].rows[std::min(reach, inputs[i].rows.count) - 1]; };
    for (size_t i = cut.last = 0; i < inputs.size(); ++i) {
      if (compareRows(keys, inputs[i].table, rowOf(i), inputs[cut.last].table, rowOf(cut.last)) < 0) cut.last = i;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      cut.counts[i] = std::min(reach, countBefore(inputs[i], keys, inputs[cut.last].table, rowOf(cut.last), true));
    }
    const int64_t total = std::reduce(cut.counts.begin(), cut.counts.end());
    if (total * 2 >= targetRows || reach >= inputs[cut.last].rows.count) return cut;
  }
}

Range equalRows(const Input& input, SortKeys keys, int64_t row) {
  const int64_t first = countBefore(input, keys, input.table, row, false);
  return {input.rows[first], countBefore(input, keys, input.table, row, true) - first};
}

}  // namespace gx
