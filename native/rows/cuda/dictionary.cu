#include "cuda/radix.cuh"

#include <bit>
#include <utility>

#include "rows/cuda/dictionary.hpp"
#include "rows/identity.hpp"

namespace gx::kernels {

constexpr uint32_t kVacant = 0xffffffffU;

/// Enters each value in a hash table, where a slot ends up with the lowest number among equal values.
template <int Depth>
struct Enter {
  Cells values;
  uint32_t* table;
  uint32_t mask;
  uint32_t* slots;

  __device__ void operator()(int64_t number) const {
    const FlatCell value = values[number];
    uint32_t slot = identityHash<Depth>(value) & mask;
    for (;; slot = (slot + 1) & mask) {
      const uint32_t holder = atomicCAS(&table[slot], kVacant, static_cast<uint32_t>(number));
      if (holder == kVacant || isSameValue<Depth>(value, values[holder])) break;
    }
    atomicMin(&table[slot], static_cast<uint32_t>(number));
    slots[number] = slot;
  }
};

void unify(Batch& batch, const Cells& values, int height, DeviceDictionary& dictionary) {
  const Count all = values.level.count;
  const auto tableSize = static_cast<int64_t>(std::min(std::bit_ceil<uint64_t>(all.capacity * 2), uint64_t{1} << 32));
  auto* table = batch.filled<uint32_t>(tableSize, 0xff);
  auto* slots = batch.scratch<uint32_t>(all.capacity);
  withWalkDepth(height, [&](auto depth) {
    forEach(batch, all, Enter<decltype(depth)::value>{values, table, static_cast<uint32_t>(tableSize - 1), slots});
  });

  const Prefix firsts = prefixOf(batch, all, [=] __device__(int64_t number) { return table[slots[number]] == number; });
  auto* codes = dictionary.codes = batch.scratch<uint32_t>(all.capacity);
  auto* numbers = dictionary.numbers = batch.scratch<uint32_t>(all.capacity);
  auto* size = batch.filled<int64_t>(1, 0);
  forEach(batch, all, [=] __device__(int64_t number) {
    const uint32_t first = table[slots[number]];
    codes[number] = static_cast<uint32_t>(firsts[first]);
    if (first == number) numbers[firsts[first]] = first;
    if (number == 0) *size = firsts[all.capacity];
  });
  dictionary.size.exact = size;
}

void renumber(Batch& batch, const uint32_t* positions, DeviceDictionary& dictionary) {
  uint32_t* codes = dictionary.codes;
  const uint32_t* before = dictionary.numbers;
  auto* numbers = dictionary.numbers = batch.scratch<uint32_t>(dictionary.size.capacity);
  forEach(batch, dictionary.size, [=] __device__(int64_t code) { numbers[positions[code]] = before[code]; });
  forEach(batch, batch.count(dictionary.size.capacity), [=] __device__(int64_t i) { codes[i] = positions[codes[i]]; });
}

const uint64_t* sortKeys(Batch& batch, Count count, uint64_t* keys, int bits) {
  auto* sorted = batch.scratch<uint64_t>(count.capacity);
  for (int shift = 0; shift < bits; shift += Digits<uint64_t>::kMaxBits) {
    const int width = std::min(bits - shift, int{Digits<uint64_t>::kMaxBits});
    pass(batch, countDigits(batch, count, keys, shift, width),
         [=] __device__(Tile& tile) { moveArray(tile, keys, sorted); });
    std::swap(keys, sorted);
  }
  return keys;
}

/// Sorts the codes within each segment and keeps the distinct ones. Returns how many are kept before each position.
Prefix keepUsedCodes(Batch& batch, const Cells& indices, const DeviceDictionary& dictionary, uint32_t* kept) {
  const Level level = indices.level;
  const int64_t nullCode = dictionary.size.capacity;
  const int codeBits = std::bit_width<uint64_t>(nullCode);
  const uint64_t codeMask = (uint64_t{1} << codeBits) - 1;
  auto* unsorted = batch.scratch<uint64_t>(level.count.capacity);
  forEach(batch, level.count, [=] __device__(int64_t i) {
    const int64_t code = dictionary.codeAt(indices, i);
    unsorted[i] = (level.segmentOf(i) << codeBits) | (code < 0 ? nullCode : code);
  });
  const uint64_t* keys =
      sortKeys(batch, level.count, unsorted, codeBits + std::bit_width<uint64_t>(level.segments - 1));
  const Prefix keptBefore = prefixOf(batch, level.count, [=] __device__(int64_t i) {
    return static_cast<int64_t>(keys[i] & codeMask) != nullCode && (i == 0 || keys[i] != keys[i - 1]);
  });
  forEach(batch, level.count, [=] __device__(int64_t i) {
    if (keptBefore[i + 1] > keptBefore[i]) kept[keptBefore[i]] = static_cast<uint32_t>(keys[i] & codeMask);
  });
  return keptBefore;
}

Level chooseValues(Batch& batch, const Cells& indices, Array<Source> sources, bool trims,
                   DeviceDictionary& dictionary) {
  const Level level = indices.level;
  const Count size = dictionary.size;
  const int64_t mostKept = trims ? std::min(level.count.capacity, level.segments * size.capacity) : 0;
  auto* kept = batch.scratch<uint32_t>(mostKept);
  const Prefix keptBefore = trims ? keepUsedCodes(batch, indices, dictionary, kept) : Prefix{};
  dictionary.keptCodes = kept;

  int64_t* bounds = batch.reserveTotals(level.segments + 1);
  forEach(batch, batch.count(level.segments + 1), [=] __device__(int64_t segment) {
    bounds[segment] = trims ? keptBefore[level.bounds[segment]] : 0;
    if (segment == level.segments) bounds[segment + 1] = bounds[segment] + size.get();
  });
  const Count count{size.status, mostKept + size.capacity, bounds + level.segments + 1};
  auto* order = batch.scratch<uint32_t>(count.capacity);
  const uint32_t* numbers = dictionary.numbers;
  forEach(batch, count, [=] __device__(int64_t position) {
    const int64_t whole = bounds[level.segments];
    const auto code = static_cast<uint32_t>(position < whole ? kept[position] : position - whole);
    order[position] = numbers == nullptr ? code : numbers[code];
  });
  return {count, order, sources, level.segments + 1, bounds};
}

}  // namespace gx::kernels
