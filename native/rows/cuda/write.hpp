#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rows/cuda/batch.hpp"
#include "rows/cuda/dictionary.hpp"

// The kernels that run after the wait. Each writes its buffers for all the nodes, in all the pieces.
namespace gx::kernels {

/// How one buffer of one node is made.
struct Writer {
  enum class Form : uint8_t { Bits, BitsAsBytes, Fixed, Offsets, Views, Indices, VariantOffsets, Characters };

  Form form = Form::Fixed;
  Cells cells;
  int64_t width = 0;
  /// For Fixed, a power of two up to 16 that divides `width` and the address of every source.
  int64_t unit = 1;
  const uint32_t* bits = nullptr;
  Prefix sizes;
  /// For VariantOffsets, one for each child.
  const Prefix* childRows = nullptr;
  /// For Indices, with the bounds of the values' level.
  DeviceDictionary dictionary;
  const int64_t* valueBounds = nullptr;
};

/// One piece's buffer.
struct Strip {
  uint8_t* to = nullptr;
  int64_t firstTask = 0;
  uint32_t writer = 0;
  /// Of the writer's level.
  uint32_t segment : 31 = 0;
  /// Whether the piece keeps only the values of its dictionary that it uses.
  uint32_t isTrimmed : 1 = 0;
};

/// The strips of one launch.
struct Strips {
  std::vector<Strip> list;
  int64_t tasks = 0;

  void add(Strip strip, int64_t ownTasks) {
    strip.firstTask = tasks;
    list.push_back(strip);
    tasks += ownTasks;
  }
};

/// The bytes from the end of a buffer to the start of the next: fewer than 64, and ending at a multiple of 16.
struct Padding {
  uint8_t* end;
  int64_t size;
};

/// Zeroes each, and the rest of the 16 bytes that it starts in. It would otherwise carry a pooled buffer's earlier
/// contents.
void clearPadding(Batch& batch, std::span<const Padding> paddings);

/// For every form but Characters.
int64_t tasksForSlots(const Writer& writer, int64_t rows);
void writeSlots(Batch& batch, const Writer* writers, const Strips& strips);

int64_t tasksForCharacters(int64_t rows, int64_t bytes);
void writeCharacters(Batch& batch, const Writer* writers, const Strips& strips);

}  // namespace gx::kernels
