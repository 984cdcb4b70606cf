#pragma once

#include <cstdint>
#include <vector>

#include "rows/column.hpp"

namespace gx {

/// Where the next rows of one layout node go. Bitmaps and first offsets start out zeroed.
struct Sink {
  /// Null when the node has no bitmap.
  uint8_t* validity = nullptr;
  uint8_t* slots = nullptr;
  uint8_t* data = nullptr;
  /// What it will have in the end, at most.
  int64_t length = 0;
  int64_t dataSize = 0;
  int64_t row = 0;
  /// The bytes in `data` so far; for a List, the elements in its child.
  int64_t filled = 0;
  /// For a trimmed Dictionary, the sorted codes that the piece keeps.
  const std::vector<uint32_t>* keptCodes = nullptr;
  /// Whether its buffers will have left the cache before they are read, however short each append is.
  bool isCold = false;
};

/// Copies `rows` to the sinks, which are indexed by layout node, converting them to `target`. The room for them must
/// have been found by measure(). Throws if they have changed since, and no longer fit.
void append(const Layout& target, const Column& column, Range rows, Sink* sinks);
void append(const Layout& target, const Column& column, Picks rows, Sink* sinks);

}  // namespace gx
