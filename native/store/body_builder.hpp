#pragma once

#include <optional>
#include <vector>

#include "rows/append.hpp"
#include "rows/format.hpp"
#include "store/body.hpp"

namespace gx {

/// A body on the host that small tables are packed straight into, each as a table of its own. Its layout has no
/// dictionary. After finish() it is empty, and may be used again.
class BodyBuilder {
 public:
  explicit BodyBuilder(const Layout& layout);

  /// Adds validated rows as one table, and returns its bytes; or nothing if it does not fit. An empty builder first
  /// makes room in `pool` for `capacity` bytes, or for the table if that is larger.
  std::optional<int64_t> add(Column& table, Range rows, int64_t capacity, Pool& pool);

  /// The tables so far, of which there must be one.
  Body finish();

 private:
  void describe(const Layout& layout, Column* column);

  Format format_;
  Body body_;
  int64_t filled_ = 0;
  /// These are kept between calls only to save allocating them.
  Packed table_;
  std::vector<Extent> extents_;
  std::vector<Sink> sinks_;
};

}  // namespace gx
