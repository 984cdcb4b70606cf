#pragma once

#include <span>

#include "rows/append.hpp"
#include "rows/format.hpp"

namespace gx {

/// Points a sink for each node at its buffers in `table`, and zeroes what append() expects to find zeroed.
void openSinks(const Format& format, const Packed& table, std::span<Sink> sinks);

/// Once the rows are in: zeroes the padding, so that a pooled buffer's earlier contents never travel, and counts nulls.
void seal(const Format& format, Packed& table);

}  // namespace gx
