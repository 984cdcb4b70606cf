#include "store/checksum.hpp"

#include <array>
#include <cstring>

#include "common/simd.hpp"

namespace gx {
namespace {

constexpr auto kTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0x82F63B78);
  }
  return table;
}();

#if defined(__x86_64__)
/// Takes the whole words from the front of `bytes`.
[[gnu::target("sse4.2")]] uint32_t addWords(uint32_t start, std::span<const uint8_t>& bytes) {
  uint64_t crc = start;
  const size_t words = bytes.size() / 8;
  for (size_t i = 0; i < words; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + (i * 8), 8);
    crc = __builtin_ia32_crc32di(crc, word);
  }
  bytes = bytes.subspan(words * 8);
  return static_cast<uint32_t>(crc);
}
#endif

}  // namespace

uint32_t checksum(std::span<const uint8_t> bytes, uint32_t before) {
  uint32_t crc = ~before;
#if defined(__x86_64__)
  if (simd() != Simd::Portable) crc = addWords(crc, bytes);
#endif
  for (const uint8_t byte : bytes) crc = (crc >> 8) ^ kTable[(crc ^ byte) & 0xFF];
  return ~crc;
}

}  // namespace gx
