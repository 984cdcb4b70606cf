#pragma once

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <cstdint>
#include <cstring>

namespace gx {

/// memcpy, for sizes that may be zero and pointers that may then be null.
inline void copyBytes(uint8_t* to, const uint8_t* from, int64_t size) {
  if (size > 0) std::memcpy(to, from, size);
}

// Pooled buffers have left the cache by the time that they are reused. Writing past the cache saves reading them in
// first, which is a third of the time of a large copy. Call finishStreaming() before another thread may read.

inline void finishStreaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

/// `to` must be aligned to 8 bytes.
inline void streamWord(uint8_t* to, int64_t word) {
#if defined(__x86_64__)
  _mm_stream_si64(reinterpret_cast<long long*>(to), word);
#else
  std::memcpy(to, &word, sizeof(word));
#endif
}

inline void copyColumn(uint8_t* to, const uint8_t* from, int64_t size, [[maybe_unused]] bool isCold) {
#if defined(__x86_64__)
  constexpr int64_t kLarge = int64_t{64} << 10;
  constexpr int64_t kManyLines = int64_t{2} << 10;
  constexpr int64_t kLine = 64;
  if (size >= (isCold ? kManyLines : kLarge)) {
    auto done = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine);
    copyBytes(to, from, done);
    const int64_t end = size - ((size - done) % kLine);
#pragma GCC unroll 4
    for (; done < end; done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    }
    copyBytes(to + done, from + done, size - done);
    return;
  }
#endif
  copyBytes(to, from, size);
}

}  // namespace gx
