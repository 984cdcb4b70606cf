#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "rows/cuda/batch.hpp"
#include "rows/cuda/dictionary.hpp"
#include "rows/cuda/measure.hpp"
#include "rows/format.hpp"

namespace gx {

/// Queues the kernels that find where every value of every node goes, and what each piece needs.
class Survey {
 public:
  /// What the kernels leave on the device for one node.
  struct Node {
    Cells cells;
    const uint32_t* validity = nullptr;
    const uint32_t* booleans = nullptr;
    /// Of the characters, or of a list's elements.
    Prefix sizes;
    /// For a DenseUnion, of each child's rows.
    const Prefix* variantRows = nullptr;
    DeviceDictionary dictionary;
    /// The largest unit in which the slots of all the sources can be read.
    int64_t unit = 1;
    /// Totals.
    const int64_t* validBefore = nullptr;
    const int64_t* bytesBefore = nullptr;
  };

  struct Options {
    DictionaryMode dictionaries = DictionaryMode::Trim;
    /// Null strings and lists become empty, and a struct's nulls are repeated in its fields, as libcudf needs.
    bool emptyNulls = false;
    /// By node, the rows that an earlier attempt found no room for.
    std::map<size_t, int64_t> capacities;
  };

  /// The tables must have been described and validated. `rows` are theirs.
  Survey(Batch& batch, const Layout& layout, std::span<Column* const> tables, const Level& rows,
         const Options& options);

  /// The numbering of `rows`, one range from each source. Returns how many there are, too.
  static Level unordered(Batch& batch, const Layout& layout, std::span<const Range> rows);

  /// The largest power of two up to 16 that divides the layout's width and the address of each column's slots.
  static int64_t unitOf(const Layout& layout, std::span<Column* const> columns);

  Format format;
  std::vector<Node> nodes;

 private:
  void visit(const Layout& layout, std::span<Column* const> columns, const Level& level,
             const uint32_t* parentValidity);
  Prefix visitOwned(const Layout& layout, std::span<Column* const> columns, size_t child, const uint32_t* kept);
  void visitValues(const Layout& layout, std::span<Column* const> columns);
  void restoreOrder(const Layout& layout, const DictionarySources& sources, DeviceDictionary& dictionary);

  Batch& batch_;
  kernels::Measurer measurer_;
  const Options& options_;
};

}  // namespace gx
