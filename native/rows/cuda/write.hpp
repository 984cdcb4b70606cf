#pragma once

#include <cstdint>
#include <span>

#include "rows/cuda/batch.hpp"
#include "rows/cuda/dictionary.hpp"

// The kernels that run after the wait. Each writes one buffer of one node, in all the pieces.
namespace gx::kernels {

/// One piece's buffer, and the positions of the rows that fill it.
struct Strip {
  uint8_t* to;
  int64_t size;
  Range rows;
  /// For a trimmed dictionary, the positions of the values that the piece keeps; otherwise the count is negative.
  Range kept;
  /// Set by the kernel's launch, which numbers the items of all strips through.
  int64_t firstItem;
};

using Strips = std::span<const Strip>;

/// The bytes from the end of a buffer to the start of the next: fewer than 64, and ending at a multiple of 16.
struct Padding {
  uint8_t* end;
  int64_t size;
};

/// Zeroes each, and the rest of the 16 bytes that it starts in. It would otherwise carry a pooled buffer's earlier
/// contents.
void clearPadding(Batch& batch, std::span<const Padding> paddings);

void writeBits(Batch& batch, Strips strips, const uint32_t* bits);
void writeBitsAsBytes(Batch& batch, Strips strips, const uint32_t* bits);
/// `unit` is a power of two up to 16 that divides `width` and the address of every source.
void writeFixed(Batch& batch, Strips strips, const Cells& cells, int64_t width, int64_t unit);
void writeOffsets(Batch& batch, Strips strips, Prefix sizes, int64_t width);
void writeCharacters(Batch& batch, Strips strips, const Cells& cells, Prefix sizes);
void writeViews(Batch& batch, Strips strips, const Cells& cells, Prefix sizes);
void writeIndices(Batch& batch, Strips strips, const Cells& cells, const DeviceDictionary& dictionary, int64_t width);
/// `childRows` has one Prefix for each child.
void writeVariantOffsets(Batch& batch, Strips strips, const Cells& cells, const Prefix* childRows);

}  // namespace gx::kernels
