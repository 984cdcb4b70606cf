#pragma once

#include "cuda/loops.cuh"

#include "cuda/digits.hpp"

// A stable pass by one digit. With partition numbers for keys it moves columns into their pieces; repeated, it sorts.
// No atomic decides a position, which is what keeps rows in order.
namespace gx {

constexpr unsigned kTileThreads = 512;
constexpr int kTileWarps = kTileThreads / kLanes;
constexpr int kItemsPerThread = 8;
constexpr int kTileItems = kTileThreads * kItemsPerThread;
constexpr int kMaxRadix = 256;

struct Histogram {
  unsigned of[kMaxRadix];
};

template <typename Key>
__global__ void __launch_bounds__(kThreads) countTiles(Digits<Key> digits, uint32_t* counts) {
  static_assert(kThreads == kMaxRadix);
  auto& histogram = sharedMemory<Histogram>();
  histogram.of[threadIdx.x] = 0;
  __syncthreads();
  const int64_t first = int64_t{blockIdx.x} * kTileItems;
  const int64_t end = std::min(first + kTileItems, digits.count.get());
  for (int64_t i = first + threadIdx.x; i < end; i += kThreads) atomicAdd(&histogram.of[digits.of(i)], 1U);
  __syncthreads();
  if (threadIdx.x < digits.radix()) counts[(threadIdx.x * digits.tiles) + blockIdx.x] = histogram.of[threadIdx.x];
}

struct TileCounts {
  const uint32_t* counts;
  __device__ int64_t operator()(int64_t i) const { return counts[i]; }
};

template <typename Key>
Digits<Key> countDigits(Work& work, Count count, const Key* keys, int shift, int bits) {
  Digits<Key> digits{count, keys, shift, bits, dividedUp(count.capacity, kTileItems), {}};
  auto* counts = work.scratch<uint32_t>(digits.radix() * digits.tiles);
  queue(work, countTiles<Key>, digits.tiles, kThreads, digits, counts);
  digits.positions = prefixOf(work, count.of(digits.radix() * digits.tiles), TileCounts{counts});
  return digits;
}

/// A block's share of a pass. Every thread must make the same calls.
class Tile {
 public:
  template <typename Key>
  __device__ Tile(const Digits<Key>& digits, int64_t items)
      : shared_(sharedMemory<Shared>()),
        first_(int64_t{blockIdx.x} * kTileItems),
        size_(static_cast<int>(std::min(items - first_, int64_t{kTileItems}))),
        radix_(digits.radix()) {
    uint8_t digit[kItemsPerThread];
    rankWithinWarp(digits, digit);
    __syncthreads();

    // Thread d now looks after digit d.
    unsigned total = 0;
    for (int warp = 0; threadIdx.x < radix_ && warp < kTileWarps; ++warp) total += shared_.counts[warp][threadIdx.x];
    unsigned start = blockSums(total).before;
    if (threadIdx.x < radix_) {
      shift_ = digits.positions[(threadIdx.x * digits.tiles) + blockIdx.x] - start;
      for (auto& counts : shared_.counts) {
        const unsigned count = counts[threadIdx.x];
        counts[threadIdx.x] = static_cast<uint16_t>(start);
        start += count;
      }
    }
    __syncthreads();

    GX_UNROLL
    for (int i = 0; i < kItemsPerThread; ++i) {
      if (itemOf(i) >= size_) continue;
      slots_[i] += shared_.counts[threadIdx.x / kLanes][digit[i]];
      shared_.digits[slots_[i]] = digit[i];
    }
  }

  /// Writes `valueOf(item)` to `arrayOf(digit)[position]`. Values are read in order and put in order in shared memory,
  /// so that each digit's are written as one run. `arrayOf` gives an integer, as that array may begin outside memory.
  template <typename T, typename ValueOf, typename ArrayOf>
  __device__ void move(const ValueOf& valueOf, const ArrayOf& arrayOf) {
    T values[kItemsPerThread];
    GX_UNROLL
    for (int i = 0; i < kItemsPerThread; ++i) values[i] = itemOf(i) < size_ ? valueOf(first_ + itemOf(i)) : T{};
    write<T>([&](int round) { return values[round]; }, arrayOf);
  }

  /// Like move(), but reads one value at a time. That is slower, and leaves the registers to `valueOf`.
  template <typename T, typename ValueOf, typename ArrayOf>
  __device__ void moveSingly(const ValueOf& valueOf, const ArrayOf& arrayOf) {
    write<T>([&](int round) { return valueOf(first_ + itemOf(round)); }, arrayOf);
  }

 private:
  template <typename T, typename ValueIn, typename ArrayOf>
  __device__ void write(const ValueIn& valueIn, const ArrayOf& arrayOf) {
    // A tile of 16-byte values does not fit, so its slots go in two halves.
    constexpr unsigned kAtOnce = std::min(kTileItems * sizeof(uint64_t) / sizeof(T), size_t{kTileItems});
    T* sorted = reinterpret_cast<T*>(shared_.values);
    if (threadIdx.x < radix_) shared_.runs[threadIdx.x] = arrayOf(threadIdx.x) + (shift_ * sizeof(T));
    GX_UNROLL
    for (unsigned first = 0; first < kTileItems; first += kAtOnce) {
      GX_UNROLL
      for (int i = 0; i < kItemsPerThread; ++i) {
        if (itemOf(i) < size_ && slots_[i] - first < kAtOnce) sorted[slots_[i] - first] = valueIn(i);
      }
      __syncthreads();
      GX_UNROLL
      for (unsigned i = 0; i < kAtOnce / kTileThreads; ++i) {
        const int slot = static_cast<int>(first + (i * kTileThreads) + threadIdx.x);
        if (slot < size_)
          *inGlobalMemory<T>(shared_.runs[shared_.digits[slot]] + (slot * sizeof(T))) = sorted[slot - first];
      }
      __syncthreads();
    }
  }

  /// Within the 48 KiB that every device gives without being asked.
  struct Shared {
    alignas(uint4) uint64_t values[kTileItems];
    uintptr_t runs[kMaxRadix];
    uint16_t counts[kTileWarps][kMaxRadix];
    uint8_t digits[kTileItems];
  };

  /// A warp takes consecutive items, 32 at a time.
  __device__ static int itemOf(int round) {
    return static_cast<int>(((((threadIdx.x / kLanes) * kItemsPerThread) + round) * kLanes) + (threadIdx.x % kLanes));
  }

  /// Counts the warp's items by digit, and sets each slot to the number of those before it with the same one.
  template <typename Key>
  __device__ void rankWithinWarp(const Digits<Key>& digits, uint8_t* digit) {
    const unsigned lane = threadIdx.x % kLanes;
    uint16_t* counts = shared_.counts[threadIdx.x / kLanes];
    for (unsigned d = lane; d < radix_; d += kLanes) counts[d] = 0;
    GX_UNROLL
    for (int i = 0; i < kItemsPerThread; ++i) digit[i] = itemOf(i) < size_ ? digits.of(first_ + itemOf(i)) : 0;
    GX_UNROLL
    for (int i = 0; i < kItemsPerThread; ++i) {
      if (itemOf(i) - static_cast<int>(lane) >= size_) continue;
      unsigned alike = __ballot_sync(kAllLanes, itemOf(i) < size_);
      for (int bit = 0; bit < digits.bits; ++bit) {
        const bool isSet = ((digit[i] >> bit) & 1) != 0;
        const unsigned set = __ballot_sync(kAllLanes, isSet);
        alike &= isSet ? set : ~set;
      }
      __syncwarp();
      const unsigned earlier = counts[digit[i]];
      slots_[i] = earlier + __popc(alike & ((1U << lane) - 1));
      __syncwarp();
      if ((alike >> lane) == 1) counts[digit[i]] = static_cast<uint16_t>(slots_[i] + 1);
    }
  }

  Shared& shared_;
  int64_t first_;
  int size_;
  unsigned radix_;
  /// For the digit that this thread looks after: a position in the result, less the slot in the tile.
  int64_t shift_ = 0;
  unsigned slots_[kItemsPerThread] = {};
};

template <typename Key, typename Moves>
__global__ void __launch_bounds__(kTileThreads, 2) passKernel(Digits<Key> digits, Moves moves) {
  const int64_t items = digits.count.get();
  if (int64_t{blockIdx.x} * kTileItems >= items) return;
  Tile tile(digits, items);
  moves(tile);
}

/// Calls `moves(tile)` for every tile.
template <typename Key, typename Moves>
void pass(Work& work, const Digits<Key>& digits, Moves moves) {
  queue(work, passKernel<Key, Moves>, digits.tiles, kTileThreads, digits, moves);
}

/// Moves `from[item]`, or the item's own number where `from` is null, to its place in `to`.
template <typename T>
__device__ void moveArray(Tile& tile, const T* from, T* to) {
  tile.move<T>([=](int64_t item) { return from == nullptr ? static_cast<T>(item) : from[item]; },
               [=](unsigned) { return reinterpret_cast<uintptr_t>(to); });
}

}  // namespace gx
