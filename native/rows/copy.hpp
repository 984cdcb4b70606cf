#pragma once

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>

#include "rows/bits.hpp"

namespace gx {

constexpr int64_t kCacheLine = 64;

/// A decimal or a view, in one register.
using WideSlot [[gnu::vector_size(16)]] = uint32_t;

/// memcpy, for sizes that may be zero and pointers that may then be null.
inline void copyBytes(uint8_t* to, const uint8_t* from, int64_t size) {
  if (size > 0) std::memcpy(to, from, size);
}

inline int64_t bytesToNextLine(const uint8_t* at) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(at) % kCacheLine);
}

/// Asks for a line in the second-level cache.
inline void prefetchLine(const uint8_t* at) {
  __builtin_prefetch(at, 0, 2);
  // GCC takes a function that only prefetches for one without any effect, and drops the calls to it.
  asm volatile("");
}

inline void prefetchBytes(const uint8_t* from, int64_t size) {
  for (int64_t at = 0; at < size; at += kCacheLine) prefetchLine(from + at);
}

// Pooled buffers have left the cache by the time that they are reused. Writing past the cache saves reading them in
// first, which is a third of the time of a large copy. It pays only for whole cache lines. Call finishStreaming()
// before another thread may read.

/// Less than this is quicker through the cache.
constexpr int64_t kStreamedBytes = 8 * kCacheLine;

inline void finishStreaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

/// Writes 16 bytes to an address that is aligned to as many.
template <typename Quarter>
void streamQuarterLine(uint8_t* to, Quarter bytes) {
#if defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), std::bit_cast<__m128i>(bytes));
#else
  store(to, 0, bytes);
#endif
}

inline void streamBytes(uint8_t* to, const uint8_t* from, int64_t size) {
  int64_t done = std::min(bytesToNextLine(to), size);
  copyBytes(to, from, done);
  for (; done + kCacheLine <= size; done += kCacheLine) {
    for (int64_t at = done; at < done + kCacheLine; at += 16) streamQuarterLine(to + at, load<WideSlot>(from + at));
  }
  copyBytes(to + done, from + done, size - done);
}

inline void copyColumn(uint8_t* to, const uint8_t* from, int64_t size, bool isCold) {
  constexpr int64_t kLarge = int64_t{64} << 10;
  if (size >= (isCold ? kStreamedBytes : kLarge)) {
    streamBytes(to, from, size);
  } else {
    copyBytes(to, from, size);
  }
}

/// The next 16 bytes of slots, put together in a register: a wide load of narrow stores would wait for them all.
template <typename Next>
[[gnu::always_inline]] inline auto quarterLine(Next& next, int64_t i) {
  using Pair [[gnu::vector_size(16)]] = uint64_t;
  if constexpr (sizeof(next(i)) == 4) {
    const auto word = [&next](int64_t at) { return static_cast<uint32_t>(next(at)); };
    return WideSlot{word(i), word(i + 1), word(i + 2), word(i + 3)};
  } else if constexpr (sizeof(next(i)) == 8) {
    return Pair{static_cast<uint64_t>(next(i)), static_cast<uint64_t>(next(i + 1))};
  } else {
    return next(i);
  }
}

/// Writes the slots `next(0)`, `next(1)` and so on, of 4, 8 or 16 bytes, calling it in that order. `to` is aligned to
/// their size. Meanwhile it prefetches as many bytes from `ahead`, unless that is null. `adjust` is applied to each
/// slot, or to a vector of them.
template <typename Next, typename Adjust = std::identity>
[[gnu::always_inline]] inline void fillSlots(uint8_t* to, int64_t count, bool isCold, const uint8_t* ahead, Next next,
                                             Adjust adjust = {}) {
  constexpr int64_t kSize = sizeof(next(0));
  constexpr int64_t kInLine = kCacheLine / kSize;
  int64_t i = 0;
  if (isCold && count * kSize >= kStreamedBytes) {
    // The last line is written through the cache, and would hold up every later store while it was fetched.
    __builtin_prefetch(to + (count * kSize) - 1, 1);
    if (ahead != nullptr) prefetchLine(ahead);
    for (const int64_t head = bytesToNextLine(to) / kSize; i < head; ++i) store(to, i, adjust(next(i)));
    for (; i + kInLine <= count; i += kInLine) {
      if (ahead != nullptr) prefetchLine(ahead + (i * kSize));
#pragma GCC unroll 4
      for (int64_t k = 0; k < kInLine; k += kInLine / 4)
        streamQuarterLine(to + ((i + k) * kSize), adjust(quarterLine(next, i + k)));
    }
  }
  if (ahead != nullptr) prefetchBytes(ahead + (i * kSize), (count - i) * kSize);
#pragma GCC unroll 4
  for (; i < count; ++i) store(to, i, adjust(next(i)));
}

}  // namespace gx
