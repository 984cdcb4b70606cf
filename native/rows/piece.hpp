#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <span>
#include <vector>

#include "memory/buffer.hpp"
#include "rows/append.hpp"
#include "rows/packed.hpp"
#include "rows/target.hpp"

namespace gx {

/// Rows of one input that go to one piece: a Range, unless `at` is set.
struct Selection {
  const Column* input = nullptr;
  Picks rows;

  template <typename Use>
  void withRows(const Use& use) const {
    if (rows.at == nullptr) {
      use(Range{rows.first, rows.count});
    } else {
      use(rows);
    }
  }
};

/// One table in the making. Selections are reserved, then it is laid out, opened, written in the same order, and
/// finished.
class Piece {
 public:
  Piece(const Target& target, uint32_t partition, std::pmr::memory_resource& scratch);

  [[nodiscard]] uint32_t partition() const { return packed_.partition; }
  [[nodiscard]] std::span<const Extent> extents() const { return extents_; }
  void reserve(const Selection& selection, std::span<const Extent> needed);
  /// The table, which the caller must give a block before open(). Throws if it is too large.
  Packed& layOut();
  /// See Sink for `isCold`.
  void open(bool isCold);
  Sink* sinks() { return sinks_.data(); }
  Packed finish();

 private:
  /// A dictionary's share in this piece.
  struct Values {
    std::vector<uint32_t> codes;
    bool trimmed = false;
  };

  template <typename Rows>
  void noteCodes(const Layout& layout, const Column& column, Rows rows);
  void chooseValues(const Target::Node& node);
  template <typename Visit>
  void forEachValue(const Target::Node& node, const Visit& visit);

  const Target* target_;
  std::pmr::vector<Extent> extents_;
  std::pmr::vector<Sink> sinks_;
  /// Only kept when there are dictionaries, whose used codes are found by walking the selections again.
  std::vector<Selection> selections_;
  std::map<size_t, Values> values_;
  Packed packed_;
};

}  // namespace gx
