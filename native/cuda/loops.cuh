#pragma once

#include "cuda/launch.cuh"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "cuda/counts.hpp"
#include "memory/work.hpp"

// The loops that every kernel but the radix pass is made of. No block ever waits for another.
namespace gx {

constexpr unsigned kLanes = 32;
constexpr unsigned kAllLanes = 0xffffffffU;
constexpr unsigned kThreads = 256;

constexpr int64_t dividedUp(int64_t amount, int64_t unit) { return (amount + unit - 1) / unit; }

template <typename... Args>
void queue(Work& work, void (*kernel)(Args...), int64_t blocks, unsigned threads, std::type_identity_t<Args>... args) {
  if (blocks == 0) return;
  work.defer([=](cudaStream_t stream) {
    launch(kernel, static_cast<unsigned>(blocks), threads, stream, args...);
    return cudaGetLastError();
  });
}

/// Enough blocks to fill the device several times over; they stride through any further items.
inline int64_t blocksFor(const Work& work, int64_t items) {
  return std::min(dividedUp(items, kThreads), int64_t{work.device().multiprocessors()} * 32);
}

__device__ inline int64_t firstItem() { return (int64_t{blockIdx.x} * kThreads) + threadIdx.x; }
__device__ inline int64_t itemStride() { return int64_t{gridDim.x} * kThreads; }

#if defined(__CUDA_ARCH__)
#define GX_UNROLL _Pragma("unroll")
#else
#define GX_UNROLL
#endif

/// An address that was read from memory might be a shared or local one, for all that the compiler knows.
template <typename T>
__device__ T* inGlobalMemory(uintptr_t address) {
  T* pointer = reinterpret_cast<T*>(address);
#if defined(__CUDA_ARCH__)
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

/// Not for kernels with barriers, whose threads must agree on their count.
__device__ inline void report(Status* status, Problem problem, size_t node, int64_t value) {
  if (atomicCAS(reinterpret_cast<unsigned*>(&status->problem), 0U, static_cast<unsigned>(problem)) != 0) return;
  status->node = static_cast<uint32_t>(node);
  status->value = value;
}

template <typename Body>
__global__ void __launch_bounds__(kThreads) forEachKernel(Count count, Body body) {
  const int64_t items = count.get();
  for (int64_t i = firstItem(); i < items; i += itemStride()) body(i);
}

template <typename Body>
void forEach(Work& work, Count count, Body body) {
  queue(work, forEachKernel<Body>, blocksFor(work, count.capacity), kThreads, count, body);
}

/// Which of its job's blocks this one is.
struct Share {
  int64_t block;
  int64_t blocks;

  [[nodiscard]] __device__ int64_t firstItem() const { return (block * kThreads) + threadIdx.x; }
  [[nodiscard]] __device__ int64_t itemStride() const { return blocks * kThreads; }
};

template <typename Job>
__global__ void __launch_bounds__(kThreads) jobsKernel(const Job* jobs, const int64_t* firstBlocks, int64_t count) {
  const int64_t i = lastAtMost(0, count, blockIdx.x, [=](int64_t job) { return firstBlocks[job]; });
  // A copy, since the compiler would read the original again after every store.
  const Job job = jobs[i];
  run(job, Share{blockIdx.x - firstBlocks[i], firstBlocks[i + 1] - firstBlocks[i]});
}

/// One launch for all of `jobs`, such as one for each column, which it empties. Each of a job's `blocksOf(job)` blocks
/// calls `run(job, share)`.
template <typename Job, typename BlocksOf>
void queueAll(Work& work, std::vector<Job>& jobs, const BlocksOf& blocksOf) {
  if (jobs.empty()) return;
  std::vector<int64_t> firstBlocks{0};
  for (const Job& job : jobs) firstBlocks.push_back(firstBlocks.back() + blocksOf(job));
  queue(work, jobsKernel<Job>, firstBlocks.back(), kThreads, work.upload(jobs), work.upload(firstBlocks),
        static_cast<int64_t>(jobs.size()));
  jobs.clear();
}

template <typename T>
struct Sums {
  /// Of the threads before this one, and of all.
  T before;
  T total;
};

template <typename T>
struct WarpSums {
  T of[kLanes];
};

/// Every thread of the block must call it.
template <typename T>
__device__ Sums<T> blockSums(T value) {
  const unsigned lane = threadIdx.x % kLanes;
  const unsigned warp = threadIdx.x / kLanes;
  T upToHere = value;
  for (unsigned distance = 1; distance < kLanes; distance *= 2) {
    const T below = __shfl_up_sync(kAllLanes, upToHere, distance);
    if (lane >= distance) upToHere += below;
  }
  auto& warps = sharedMemory<WarpSums<T>>();
  if (lane == kLanes - 1) warps.of[warp] = upToHere;
  __syncthreads();
  Sums<T> sums{upToHere - value, 0};
  for (unsigned other = 0; other < blockDim.x / kLanes; ++other) {
    if (other < warp) sums.before += warps.of[other];
    sums.total += warps.of[other];
  }
  // The next call writes the same memory.
  __syncthreads();
  return sums;
}

template <typename Amount>
__device__ void sumWithinTile(const Scan& scan, int64_t tile, int64_t items, const Amount& amountOf) {
  constexpr int kEach = Prefix::kTile / kThreads;
  const int64_t first = ((tile * kThreads) + threadIdx.x) * kEach;
  int64_t before[kEach];
  int64_t own = 0;
  for (int i = 0; i < kEach; ++i) {
    before[i] = own;
    if (first + i < items) own += amountOf(first + i);
  }
  const Sums<int64_t> sums = blockSums(own);
  for (int i = 0; i < kEach; ++i) {
    if (first + i <= items) scan.prefix.withinTile[first + i] = sums.before + before[i];
  }
  if (threadIdx.x == 0) scan.prefix.beforeTile[tile] = scan.tiles() == 1 ? 0 : sums.total;
}

struct IsLastBlock {
  bool value;
};

/// Whether all the other blocks of a scan have been here. The last then sees what their first threads wrote before.
__device__ inline bool isLastToFinish(const Scan& scan) {
  auto& isLast = sharedMemory<IsLastBlock>();
  if (threadIdx.x == 0) {
    __threadfence();
    isLast.value = atomicAdd(scan.tilesDone, 1U) == scan.tiles() - 1;
    __threadfence();
  }
  __syncthreads();
  return isLast.value;
}

/// A block's part in a scan. The block that finishes last sums across the tiles, which saves a launch.
template <typename Amount>
__device__ void scanTile(const Scan& scan, int64_t ownTile, const Amount& amountOf) {
  const int64_t items = scan.count.get();
  if (ownTile * Prefix::kTile <= items) sumWithinTile(scan, ownTile, items, amountOf);
  if (scan.tiles() == 1 || !isLastToFinish(scan)) return;

  // Volatile, so that it is not read from this multiprocessor's own cache.
  volatile int64_t* beforeTile = scan.prefix.beforeTile;
  const int64_t tiles = (items / Prefix::kTile) + 1;
  int64_t carried = 0;
  for (int64_t first = 0; first < tiles; first += kThreads) {
    const int64_t tile = first + threadIdx.x;
    const Sums<int64_t> sums = blockSums<int64_t>(tile < tiles ? beforeTile[tile] : 0);
    if (tile < tiles) beforeTile[tile] = carried + sums.before;
    carried += sums.total;
  }
}

template <typename Amount>
__global__ void __launch_bounds__(kThreads) scanKernel(Scan scan, Amount amountOf) {
  scanTile(scan, blockIdx.x, amountOf);
}

inline Scan prepareScan(Work& work, Count count) {
  Scan scan{count, {}, work.upload(std::array{0U})};
  scan.prefix = {work.scratch<int64_t>(count.capacity + 1), work.scratch<int64_t>(scan.tiles())};
  return scan;
}

template <typename Amount>
Prefix prefixOf(Work& work, Count count, Amount amountOf) {
  const Scan scan = prepareScan(work, count);
  queue(work, scanKernel<Amount>, scan.tiles(), kThreads, scan, amountOf);
  return scan.prefix;
}

}  // namespace gx
