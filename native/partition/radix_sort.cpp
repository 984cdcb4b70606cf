#include "partition/radix_sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "common/parallel.hpp"

// Most significant digit first, so that after one pass each bucket fits the cache and is a task of its own. A digit is
// taken from the range that a bucket's keys really span, so that narrow or skewed keys cost no empty passes.
namespace gx {
namespace {

using Items = std::span<SortItem>;

constexpr int kMostBits = 10;
/// So few items are quicker to insert.
constexpr size_t kFewItems = 24;

/// For each digit, where its next item goes.
using Places = std::array<size_t, size_t{1} << kMostBits>;

struct Digit {
  uint64_t least = 0;
  int shift = 0;
  /// 0 if the items are in order already.
  size_t values = 0;

  size_t operator()(const SortItem& item) const { return (item.key - least) >> shift; }
};

Digit digitFor(Items items) {
  if (std::ranges::is_sorted(items, {}, &SortItem::key)) return {};
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
  for (const SortItem& item : items) {
    least = std::min(least, item.key);
    most = std::max(most, item.key);
  }
  const int bits = std::min(static_cast<int>(std::bit_width(items.size())), kMostBits);
  const int shift = std::max(static_cast<int>(std::bit_width(most - least)) - bits, 0);
  return {least, shift, static_cast<size_t>((most - least) >> shift) + 1};
}

/// `from` may be `to`.
void insertInto(Items from, Items to) {
  for (size_t next = 0; next < from.size(); ++next) {
    const SortItem item = from[next];
    size_t at = next;
    for (; at > 0 && item.key < to[at - 1].key; --at) to[at] = to[at - 1];
    to[at] = item;
  }
}

void count(Items items, Digit digit, Places& counts) {
  std::fill_n(counts.begin(), digit.values, 0);
  for (const SortItem& item : items) ++counts[digit(item)];
}

void distribute(Items from, Digit digit, Places& places, Items to) {
  for (const SortItem& item : from) to[places[digit(item)]++] = item;
}

void sort(Items items, Items spare) {
  if (items.size() <= kFewItems) return insertInto(items, items);
  const Digit digit = digitFor(items);
  if (digit.values == 0) return;
  Places places;
  count(items, digit, places);
  for (size_t value = 0, start = 0; value < digit.values; ++value) start += std::exchange(places[value], start);
  distribute(items, digit, places, spare);
  for (size_t value = 0, start = 0; value < digit.values; start = places[value++]) {
    const size_t size = places[value] - start;
    if (size > kFewItems) sort(spare.subspan(start, size), items.subspan(start, size));
  }
  // One pass orders all the small buckets, since no item has far to move.
  insertInto(spare, items);
}

}  // namespace

void radixSort(Items items, Items spare, size_t threads) {
  if (threads == 1) return sort(items, spare);
  const Digit digit = digitFor(items);
  if (digit.values == 0) return;
  const auto shareOf = [=](size_t part) {
    const size_t first = items.size() * part / threads;
    return items.subspan(first, (items.size() * (part + 1) / threads) - first);
  };
  std::vector<Places> places(threads);
  inParallel(threads, threads, [&](size_t part, size_t) { count(shareOf(part), digit, places[part]); });
  for (size_t value = 0, start = 0; value < digit.values; ++value) {
    for (Places& ofPart : places) start += std::exchange(ofPart[value], start);
  }
  inParallel(threads, threads, [&](size_t part, size_t) { distribute(shareOf(part), digit, places[part], spare); });
  inParallel(threads, digit.values, [&, &ends = places.back()](size_t value, size_t) {
    const size_t start = value == 0 ? 0 : ends[value - 1];
    const Items bucket = spare.subspan(start, ends[value] - start);
    sort(bucket, items.subspan(start, bucket.size()));
    std::ranges::copy(bucket, items.subspan(start).begin());
  });
}

}  // namespace gx
