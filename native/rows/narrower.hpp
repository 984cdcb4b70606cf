#pragma once

#include <list>
#include <span>
#include <vector>

#include "rows/append.hpp"
#include "rows/measure.hpp"

namespace gx {

/// Replaces a dictionary that is much larger than its column by the values that the column uses, so that a small batch
/// costs what its rows cost, however large the dictionary has grown. Owns the memory of the replacements.
class Narrower {
 public:
  /// `columns` have been conformed to `target`, but need not have been validated.
  void narrow(const Layout& target, std::span<Column* const> columns);

 private:
  void narrowOne(const Layout& target, Column& column);
  /// A column with room for `extents`, into which `sinks` then point.
  Column allocate(const Layout& layout, std::span<const Extent> extents, std::span<Sink> sinks);

  std::list<std::vector<uint8_t>> memory_;
};

}  // namespace gx
