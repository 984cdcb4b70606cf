#pragma once

#include <cstdint>

#include "partition/numbers.hpp"

// Values as 64-bit numbers that rise with them.
namespace gx {

constexpr uint64_t kTopKey = ~uint64_t{0};
constexpr uint64_t kSignBit = uint64_t{1} << 63;

/// The bytes of a string that its key has room for, beside its length.
constexpr size_t kKeyBytes = 7;

/// The lowest byte is the length, or one more than kKeyBytes for all that are longer.
GX_SHARED uint64_t bytesKey(Bytes value) {
  uint64_t key = value.size() > kKeyBytes ? kKeyBytes + 1 : value.size();
  for (size_t i = 0; i < value.size() && i < kKeyBytes; ++i) key |= uint64_t{value[i]} << (56 - (8 * i));
  return key;
}

GX_SHARED uint64_t floatKey(double value) {
  const uint64_t bits = canonicalBits(value);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

}  // namespace gx
