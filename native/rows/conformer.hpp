#pragma once

#include <list>
#include <span>
#include <vector>

#include "rows/column.hpp"

namespace gx {

/// Stands in for the columns that append() cannot convert as it copies: all-null ones, whose own type and buffers say
/// nothing and are often wrong or missing, and text that has to gain or lose a dictionary. Owns its stand-ins' memory.
class Conformer {
 public:
  virtual ~Conformer() = default;
  /// Replaces such columns under `column` with ones of the kind that `target` has.
  void conform(const Layout& target, Column& column);

 protected:
  // All that touches buffers, for the sake of those that are not in host memory.
  virtual std::span<uint8_t> filled(int64_t size, uint8_t value);
  virtual void requireNoValue(const Column& column);
  virtual void requireReadable(const Column& column);

 private:
  bool isAllNull(const Column& column);
  Column allNull(const Layout& layout, int64_t length);
  Column decode(const Column& column);
  Column encode(const Column& column);
  Column viewsOf(const Layout& original, std::vector<Bytes> values);
  const Layout* like(const Layout& original, Kind kind, int64_t width);

  std::list<std::vector<uint8_t>> memory_;
  std::list<Layout> layouts_;
};

}  // namespace gx
