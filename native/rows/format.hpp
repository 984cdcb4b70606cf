#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rows/dictionary.hpp"
#include "rows/measure.hpp"
#include "rows/packed.hpp"

namespace gx {

/// The decisions that fix the bytes of the pieces that are cut from some inputs. The CPU and the GPU both ask here.
class Format {
 public:
  struct Node {
    const Layout* layout = nullptr;
    /// Whether pieces have room for a bitmap.
    bool nullable = false;
    int64_t dictionarySize = 0;
    int64_t dictionaryBytes = 0;
    /// Whether the dictionary stands for a much larger one; see Column::isNarrowed.
    bool isNarrowed = false;
  };

  Format(const Layout& layout, DictionaryMode mode) : nodes(layout.nodeCount), mode(mode) {}

  [[nodiscard]] const Layout& layout() const { return *nodes[0].layout; }

  /// Starts on the node whose rows come from `columns`.
  Node& describe(const Layout& layout, std::span<Column* const> columns);

  /// About the size of a block with these extents, before its dictionaries are chosen.
  [[nodiscard]] int64_t estimateBytes(std::span<const Extent> extents) const;

  [[nodiscard]] bool mayTrim(const Layout& layout) const;

  /// Whether a piece of `length` indices takes only the values that it uses.
  [[nodiscard]] bool trims(const Node& node, int64_t length) const;

  /// Gives each buffer its place in a block, and returns the block's size. Throws if offsets or indices would overflow.
  int64_t layOut(std::span<const Extent> extents, std::vector<NodeHeader>& header) const;

  /// Indexed as the layout's are.
  std::vector<Node> nodes;
  DictionaryMode mode;
};

/// The columns' children at one position.
std::vector<Column*> childrenAt(std::span<Column* const> columns, size_t child);

}  // namespace gx
