#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "memory/buffer.hpp"

namespace gx {

/// Writes `parts` one after another from `offset`, and returns their checksums. Throws SPILL_FAILED.
std::vector<uint32_t> writeExtents(int file, int64_t offset, const std::vector<std::span<const uint8_t>>& parts);

/// Throws CORRUPT_DATA unless the bytes are there and have that checksum, or SPILL_FAILED if the disk refuses.
BufferRef readExtent(int file, int64_t offset, size_t size, uint32_t expected);

/// Gives the room of these bytes back to the file system, if that can take it.
void discardExtent(int file, int64_t offset, int64_t size);

}  // namespace gx
