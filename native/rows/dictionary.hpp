#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rows/column.hpp"

namespace gx {

/// Mirrored in src/native/types.ts.
enum class DictionaryMode : uint8_t {
  /// A piece takes only the values that it uses, unless the dictionary is small or ordered.
  Trim,
  /// Every value is kept, once.
  Whole,
  /// As Whole, and the first input's indices stay valid, for a file in which they have been written.
  Extend,
};

/// Unified values that an index type cannot address. The caller may widen that node's indices and try again.
struct IndexOverflow : Error {
  IndexOverflow(const Layout& layout, const std::string& problem)
      : Error("LIMIT_EXCEEDED", layout.name + " " + problem), node(layout.index) {}
  size_t node;
};

using Codes = std::vector<uint32_t>;

/// Whether two columns are views of the same memory, as the dictionaries of one stream's batches are.
bool isSameView(const Column& a, const Column& b);

/// The distinct dictionaries of some columns. Neighbours that share one have one owner, so that it is looked at once.
struct DictionarySources {
  explicit DictionarySources(std::span<Column* const> columns);

  std::vector<Column*> owners;
  /// For each column, its place in `owners`.
  std::vector<size_t> ownerOf;
  /// The owners' values.
  std::vector<Column*> chunks;
};

/// Sorts `size` codes topologically, so that each of `orders` holds; where none decides, the lower code goes first.
/// Returns the position of each.
Codes positionsInOrder(const Layout& layout, std::span<const Codes> orders, size_t size);

/// The dictionaries that several inputs have for one field, as one list of values. A value's position is its code.
class Dictionary {
 public:
  /// Sets `codes` in those of `columns` whose indices are not already codes.
  Dictionary(const Layout& layout, std::span<Column* const> columns, DictionaryMode mode);

  [[nodiscard]] int64_t size() const { return size_; }

  /// The distinct chunks that the values come from.
  [[nodiscard]] std::span<Column* const> sources() const { return sources_; }

  /// Calls `visit(source, rows)` for the values with the given codes, in order.
  template <typename Visit>
  void forEachValue(Range codes, const Visit& visit) const {
    if (codes.count == 0) return;
    if (values_.empty()) {
      visit(*sources_[0], codes);
      return;
    }
    for (int64_t code = codes.first; code < codes.end(); ++code)
      visit(*values_[code].column, Range{values_[code].row, 1});
  }

 private:
  void merge(std::span<Column* const> owners);
  void restoreOrder(const Layout& layout);

  int64_t size_ = 0;
  std::vector<Column*> sources_;
  /// Empty when there is one source, whose rows are the codes.
  std::vector<Cell> values_;
  /// For each distinct dictionary, the code of each index.
  std::vector<Codes> codes_;
};

}  // namespace gx
