#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "common/simd.hpp"
#include "partition/block_sort.hpp"

namespace gx {
namespace {

/// Rows handled together. Their loads all go first, so that none waits for a store whose address is still unknown.
constexpr size_t kGroup = 8;

template <typename Load, typename Store>
void inGroups(size_t rows, const Load& load, const Store& store) {
  size_t row = 0;
  for (; row + kGroup <= rows; row += kGroup) {
    std::array<uint32_t, kGroup> loaded{};
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i) loaded[i] = load(row + i);
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i) store(row + i, loaded[i]);
  }
  for (; row < rows; ++row) store(row, load(row));
}

#if defined(__x86_64__)

/// Up to this many partitions, a vector pass for each is quicker than counting.
constexpr size_t kFewForAvx2 = 16;
constexpr size_t kFewForAvx512 = 32;

/// For each byte, the positions of its set bits.
alignas(16) constexpr auto kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    size_t found = 0;
    for (uint16_t bit = 0; bit < 8; ++bit) {
      if (((byte >> bit) & 1) != 0) table[byte][found++] = bit;
    }
  }
  return table;
}();

/// Writes the rows whose id is `partition`, and returns how many there are.
[[GX_AVX2]] uint32_t selectByTable(std::span<const uint16_t> ids, uint16_t partition, uint16_t* picks) {
  const __m256i wanted = _mm256_set1_epi16(static_cast<int16_t>(partition));
  __m128i first = _mm_setzero_si128();
  size_t found = 0;
  size_t row = 0;
  for (; row + 32 <= ids.size(); row += 32) {
    const auto* at = reinterpret_cast<const __m256i*>(&ids[row]);
    const __m256i matches = _mm256_packs_epi16(_mm256_cmpeq_epi16(_mm256_loadu_si256(at), wanted),
                                               _mm256_cmpeq_epi16(_mm256_loadu_si256(at + 1), wanted));
    const auto mask = static_cast<uint32_t>(_mm256_movemask_epi8(matches));
    // Packing interleaves the halves of the two vectors, hence this order of the mask's bytes.
#pragma GCC unroll 4
    for (const int shift : {0, 16, 8, 24}) {
      const uint32_t byte = (mask >> shift) & 0xff;
      const __m128i rows = _mm_add_epi16(first, _mm_load_si128(reinterpret_cast<const __m128i*>(&kSetBits[byte])));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(picks + found), rows);
      found += std::popcount(byte);
      first = _mm_add_epi16(first, _mm_set1_epi16(8));
    }
  }
  for (; row < ids.size(); ++row) {
    if (ids[row] == partition) picks[found++] = static_cast<uint16_t>(row);
  }
  return static_cast<uint32_t>(found);
}

[[GX_AVX512]] uint32_t selectByCompress(std::span<const uint16_t> ids, uint16_t partition, uint16_t* picks) {
  using Rows [[gnu::vector_size(64)]] = uint16_t;
  const __m512i wanted = _mm512_set1_epi16(static_cast<int16_t>(partition));
  Rows rows{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
            16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  size_t found = 0;
  size_t row = 0;
  for (; row + 32 <= ids.size(); row += 32, rows += 32) {
    const __mmask32 matches = _mm512_cmpeq_epi16_mask(_mm512_loadu_si512(&ids[row]), wanted);
    // Compressing straight to memory is many times slower on AMD's processors.
    _mm512_storeu_si512(picks + found, _mm512_mask_compress_epi16(wanted, matches, reinterpret_cast<__m512i>(rows)));
    found += std::popcount(matches);
  }
  for (; row < ids.size(); ++row) {
    if (ids[row] == partition) picks[found++] = static_cast<uint16_t>(row);
  }
  return static_cast<uint32_t>(found);
}

#endif

}  // namespace

std::span<const BlockSort::Share> BlockSort::sort(std::span<const uint16_t> ids, uint16_t* picks) {
  shares_.clear();
#if defined(__x86_64__)
  if (simd() != Simd::Portable && counts_.size() <= (simd() == Simd::Avx512 ? kFewForAvx512 : kFewForAvx2)) {
    const auto select = simd() == Simd::Avx512 ? selectByCompress : selectByTable;
    for (uint32_t partition = 0; partition < counts_.size(); ++partition) {
      const uint32_t rows = select(ids, static_cast<uint16_t>(partition), picks);
      if (rows > 0) shares_.push_back({partition, rows});
      picks += rows;
    }
    return shares_;
  }
#endif
  sortByCounting(ids, picks);
  return shares_;
}

void BlockSort::sortByCounting(std::span<const uint16_t> ids, uint16_t* picks) {
  ranks_.resize(ids.size());
  uint32_t* counts = counts_.data();
  uint16_t* ranks = ranks_.data();
  inGroups(
      ids.size(), [=](size_t row) { return ids[row]; },
      [=](size_t row, uint32_t id) { ranks[row] = static_cast<uint16_t>(counts[id]++); });

  const auto note = [&](uint32_t id) {
    if (counts[id] > 0) shares_.push_back({id, std::exchange(counts[id], 0)});
  };
  // A small block among many partitions is not worth a walk over all of them.
  if (ids.size() < counts_.size()) {
    std::ranges::for_each(ids, note);
  } else {
    for (uint32_t id = 0; id < counts_.size(); ++id) note(id);
  }

  uint32_t start = 0;
  for (const auto [id, rows] : shares_) counts[id] = std::exchange(start, start + rows);
  inGroups(
      ids.size(), [=](size_t row) { return counts[ids[row]] + ranks[row]; },
      [=](size_t row, uint32_t position) { picks[position] = static_cast<uint16_t>(row); });
  for (const Share& share : shares_) counts[share.partition] = 0;
}

}  // namespace gx
