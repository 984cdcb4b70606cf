#pragma once

#include "rows/append.hpp"

// The part of append() that writes offsets, views and characters. `Rows` is Range or Picks.
namespace gx {

/// For a `target` of the kind Bytes or List.
template <typename Rows>
void appendWithOffsets(const Layout& target, const Column& column, Rows rows, Sink& sink);

/// Views are rewritten to point into the piece's one data buffer, so that it carries no bytes of other rows.
template <typename Rows>
void appendViews(const Column& column, Rows rows, Sink& sink);

}  // namespace gx
