#pragma once

#include "cuda/loops.cuh"

#include "rows/column.hpp"

namespace gx::kernels {

/// Up to 16 bytes, gathered in registers.
class Chunk {
 public:
  static constexpr int kSize = 16;

  /// Adds the low `count` bytes of `word`, whose others must be zero.
  __device__ void add(uint64_t word, int count) {
    if (size_ < 8) low_ |= word << (size_ * 8);
    if (size_ > 0) high_ |= size_ < 8 ? word >> (64 - (size_ * 8)) : word << ((size_ - 8) * 8);
    size_ += count;
  }

  /// Reads aligned words where they lie within `readable`.
  __device__ void add(const uint8_t* from, int count, Bytes readable) {
    for (const uint8_t* end = from + count; from < end;) {
      const int skipped = static_cast<int>(reinterpret_cast<uintptr_t>(from) % 8);
      const bool isWhole = from - readable.data() >= skipped && readable.data() + readable.size() - from >= 8 - skipped;
      const int taken = isWhole ? std::min(8 - skipped, static_cast<int>(end - from)) : 1;
      const uint64_t word = isWhole ? load<uint64_t>(from - skipped) >> (skipped * 8) : *from;
      add(word & (~uint64_t{0} >> (64 - (taken * 8))), taken);
      from += taken;
    }
  }

  __device__ void storeAt(uint8_t* to, int64_t index) const {
    store(to, index,
          uint4{static_cast<unsigned>(low_), static_cast<unsigned>(low_ >> 32), static_cast<unsigned>(high_),
                static_cast<unsigned>(high_ >> 32)});
  }

  /// Stores the bytes that have been added one by one, for a place that is not aligned.
  __device__ void storeBytes(uint8_t* to) const {
    GX_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if (i < size_) to[i] = static_cast<uint8_t>((i < 8 ? low_ : high_) >> (i % 8 * 8));
    }
  }

 private:
  uint64_t low_ = 0;
  uint64_t high_ = 0;
  int size_ = 0;
};

}  // namespace gx::kernels
