#pragma once

#include "cuda/launch.cuh"

#include "partition/key_order.hpp"
#include "rows/cuda/level.hpp"

#if defined(__CUDA_ARCH__)
#define GX_OUT_OF_LINE __noinline__
#else
#define GX_OUT_OF_LINE
#endif

namespace gx::kernels {

/// compareKeys() for kernels that compare in several places, each of which would otherwise have a large copy of it.
template <int Depth>
GX_OUT_OF_LINE __device__ int compareCells(FlatCell a, FlatCell b, SortKey key) {
  return compareKeys<Depth>(a, b, key);
}

}  // namespace gx::kernels
