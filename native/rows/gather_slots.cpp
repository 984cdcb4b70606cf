#include "rows/gather_slots.hpp"

#include <algorithm>
#include <cstring>

#include "common/simd.hpp"
#include "rows/copy.hpp"

namespace gx {
namespace {

template <typename Slot>
void gather(uint8_t* to, const uint8_t* block, Picks rows, bool isCold, const uint8_t* ahead) {
  vectorized([=] {
    fillSlots(to, rows.count, isCold, ahead, [block, at = rows.at](int64_t i) { return load<Slot>(block, at[i]); });
  });
}

template <size_t Width>
void gatherBytes(uint8_t* __restrict to, const uint8_t* __restrict block, Picks rows) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < rows.count; ++i) std::memcpy(to + (i * Width), block + (rows.at[i] * Width), Width);
}

}  // namespace

void gatherSlots(uint8_t* to, const uint8_t* block, int64_t width, Picks rows, bool isCold) {
  const uint8_t* ahead = rows.ahead == 0 ? nullptr : block + ((rows.ahead - rows.first) * width);
  const bool prefetchesInLoop = width == 4 || width == 8 || width == 16;
  if (rows.ahead != 0 && !prefetchesInLoop && width <= kCacheLine) prefetchBytes(ahead, rows.count * width);
  switch (width) {
    case 1: gatherBytes<1>(to, block, rows); break;
    case 2: gatherBytes<2>(to, block, rows); break;
    case 3: gatherBytes<3>(to, block, rows); break;
    case 4: gather<uint32_t>(to, block, rows, isCold, ahead); break;
    case 8: gather<uint64_t>(to, block, rows, isCold, ahead); break;
    case 16: gather<WideSlot>(to, block, rows, isCold, ahead); break;
    case 32: gatherBytes<32>(to, block, rows); break;
    default:
      for (int64_t i = 0; i < rows.count; ++i) copyBytes(to + (i * width), block + (rows.at[i] * width), width);
  }
}

void copyBits(uint8_t* to, int64_t at, const uint8_t* bits, int64_t bitOffset, Range rows) {
  const auto byByte = [=](int64_t done, int64_t count) {
    fillBits(to, at + done, count, [=](int64_t i, int64_t size) {
      const int64_t first = bitOffset + rows[done + i];
      const unsigned pair = bits[first >> 3] | (bits[(first + size - 1) >> 3] << 8);
      return (pair >> (first & 7)) & ((1U << size) - 1);
    });
  };
  int64_t done = std::min(rows.count, -at & 7);
  byByte(0, done);
  // Whatever its first bit, a word holds seven whole bytes of the source. The next step overwrites the eighth.
  for (; done + 64 <= rows.count; done += 56) {
    const int64_t first = bitOffset + rows[done];
    store(to + ((at + done) >> 3), 0, load<uint64_t>(bits + (first >> 3)) >> (first & 7));
  }
  byByte(done, rows.count - done);
}

void copyBits(uint8_t* to, int64_t at, const uint8_t* bits, int64_t bitOffset, Picks rows) {
  const int64_t first = bitOffset + rows.first;
  vectorized([=, block = bits + (first >> 3), skipped = static_cast<uint32_t>(first & 7)] {
    fillBits(to, at, rows.count, [=](int64_t i, int64_t count) {
      unsigned chunk = 0;
#pragma GCC unroll 8
      for (int64_t k = count - 1; k >= 0; --k) {
        const uint32_t bit = skipped + rows.at[i + k];
        chunk = (chunk * 2) + ((block[bit >> 3] >> (bit & 7)) & 1);
      }
      return chunk;
    });
  });
}

}  // namespace gx
