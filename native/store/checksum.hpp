#pragma once

#include <cstdint>
#include <span>

namespace gx {

/// CRC-32C. `before` is the checksum of the bytes that precede these, or a seed.
uint32_t checksum(std::span<const uint8_t> bytes, uint32_t before = 0);

}  // namespace gx
