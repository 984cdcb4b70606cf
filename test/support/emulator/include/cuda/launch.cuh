// Stands in for native/cuda/launch.cuh, and for what nvcc predefines, when a host compiler builds the kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "../../intrinsics.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage, readability-redundant-declaration)

// The instrumentation leaves these to the C library, so they are sent to checked versions.
extern "C" {
void* memcpy(void*, const void*, size_t) noexcept asm("__tsan_memcpy");
void* memmove(void*, const void*, size_t) noexcept asm("__tsan_memmove");
void* memset(void*, int, size_t) noexcept asm("__tsan_memset");
int memcmp(const void*, const void*, size_t) noexcept asm("__tsan_memcmp");
}
#define __builtin_memcpy ::memcpy
#define __builtin_memmove ::memmove
#define __builtin_memset ::memset
#define __builtin_memcmp ::memcmp

// Of an inline function that host files use too, the linker may keep a copy without checks. So kernels inline it all.
#undef __global__
#define __global__ __attribute__((flatten))
#define __launch_bounds__(...)

#define threadIdx (::gx::emulator::threadIndex())
#define blockIdx (::gx::emulator::blockIndex())
#define blockDim (::gx::emulator::blockSize())
#define gridDim (::gx::emulator::gridSize())

inline void __syncthreads(int line = __builtin_LINE()) { gx::emulator::syncBlock(line); }

inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE()) { gx::emulator::syncWarp(mask, line); }

inline unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
  return gx::emulator::ballot(mask, predicate != 0, line);
}

/// Shuffles span the whole warp: there is no width argument.
template <std::integral T>
T __shfl_sync(unsigned mask, T value, unsigned lane, gx::emulator::Line line = {}) {
  return static_cast<T>(gx::emulator::shuffle(mask, value, lane % 32, line.number));
}

template <std::integral T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, gx::emulator::Line line = {}) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance, line);
}

/// Blocks run one after another, so each sees all that the earlier ones wrote.
inline void __threadfence() {}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

using gx::emulator::atomicAdd;
using gx::emulator::atomicCAS;
using gx::emulator::atomicMin;

namespace gx {

/// Errors surface through cudaGetLastError.
template <typename... Args>
void launch(void (*kernel)(Args...), unsigned blocks, unsigned threads, cudaStream_t stream,
            std::type_identity_t<Args>... args) {
  const auto call = [=] { kernel(args...); };
  using Call = decltype(call);
  static_assert((std::is_trivially_copy_constructible_v<Args> && ...), "arguments are copied as bytes");
  static_assert(sizeof(Call) <= 4096 + sizeof(kernel) && alignof(Call) <= 16, "the arguments do not fit");
  const auto run = [](const void* copy) { (*static_cast<Call*>(copy))(); };
  emulator::launch(run, &call, sizeof(Call), blocks, threads, stream);
}

/// One uninitialised T for each block.
template <typename T>
T& sharedMemory() {
  static char identity;
  return *static_cast<T*>(emulator::sharedVariable(&identity, sizeof(T)));
}

}  // namespace gx

// NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage, readability-redundant-declaration)
