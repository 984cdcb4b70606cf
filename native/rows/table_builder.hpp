#pragma once

#include <optional>
#include <vector>

#include "rows/append.hpp"
#include "rows/format.hpp"

namespace gx {

/// A table on the host that grows in place, so that a small write costs one copy and no allocation. Its layout has no
/// dictionary. After finish() it is empty, and may be used again.
class TableBuilder {
 public:
  explicit TableBuilder(const Layout& layout);

  /// Appends validated rows, and returns about the bytes that they add; or nothing if they do not fit. An empty builder
  /// first makes room in `pool` for `capacity` bytes of rows like these.
  std::optional<int64_t> append(const Column& table, Range rows, int64_t capacity, Pool& pool);

  /// The rows so far, of which there must be some.
  Packed finish();

 private:
  void describe(const Layout& layout);
  /// Whether the table has a bitmap for each one that `column` has. Later tables will in any case.
  bool noteBitmaps(const Layout& layout, const Column& column);
  void open(int64_t times, Pool& pool);

  Format format_;
  /// By node: whether any rows so far have had a bitmap.
  std::vector<bool> hasHadBitmap_;
  /// Laid out for its capacity until it is finished.
  Packed table_;
  std::vector<Extent> filled_;
  std::vector<Extent> added_;
  std::vector<Sink> sinks_;
};

}  // namespace gx
