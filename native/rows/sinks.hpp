#pragma once

#include <span>

#include "rows/append.hpp"
#include "rows/format.hpp"
#include "rows/measure.hpp"

namespace gx {

/// Points a sink for each node at its buffers in `table`, and zeroes what append() expects to find zeroed.
void openSinks(const Format& format, const Packed& table, std::span<Sink> sinks);

/// A block of this size that is filled a little at a time does not stay in the cache.
constexpr size_t kColdBytes = size_t{1} << 20;

inline void markCold(std::span<Sink> sinks) {
  for (Sink& sink : sinks) sink.isCold = true;
}

/// Throws unless the fields' sinks hold all that was measured. Rows that have shrunk since would leave a gap.
void requireFilled(const Format& format, std::span<const Sink> sinks, std::span<const Extent> extents);

/// Once the rows are in: zeroes the padding, so that a pooled buffer's earlier contents never travel, and counts nulls.
void seal(const Format& format, Packed& table);

}  // namespace gx
