#include "rows/format.hpp"

#include <algorithm>
#include <limits>
#include <string>

namespace gx {
namespace {

/// The most values that a Dictionary's index type can address.
int64_t indexCapacity(const Layout& layout) {
  const int64_t bits = (layout.width * 8) - (layout.meaning == Meaning::Unsigned ? 0 : 1);
  return int64_t{1} << std::min<int64_t>(bits, 32);
}

void checkSlotsFit(const Layout& layout, std::span<const Extent> extents) {
  int64_t largest = layout.children.empty() ? extents[layout.index].dataBytes : 0;
  for (const Layout& child : layout.children) largest = std::max(largest, extents[child.index].length);
  if (layout.kind == Kind::Dictionary && largest > indexCapacity(layout)) {
    throw IndexOverflow(layout, "has " + std::to_string(largest) + " distinct values, more than its " +
                                    std::to_string(layout.width * 8) + "-bit dictionary indices can address");
  }
  const bool isNarrow = layout.kind == Kind::View || layout.kind == Kind::DenseUnion ||
                        (layout.width == 4 && (layout.kind == Kind::Bytes || layout.kind == Kind::List));
  if (isNarrow && largest > std::numeric_limits<int32_t>::max()) {
    layout.fail("LIMIT_EXCEEDED", "outgrows its 32-bit offsets in one table; use a large type, or smaller tables");
  }
}

}  // namespace

Format::Node& Format::describe(const Layout& layout, std::span<Column* const> columns) {
  const bool hasBitmap = std::ranges::any_of(columns, [](const Column* column) { return !column->validity.empty(); });
  return nodes[layout.index] = {&layout, layout.hasValidity() && hasBitmap};
}

int64_t Format::estimateBytes(std::span<const Extent> extents) const {
  int64_t bytes = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    const int64_t length = extents[i].length;
    if (length == 0) continue;
    bytes += node.layout->slotBytes(length) + extents[i].dataBytes + (node.nullable ? length / 8 : 0);
    if (node.dictionaryBytes > 0) {
      bytes += std::min(length, node.dictionarySize) * (node.dictionaryBytes / node.dictionarySize);
    }
  }
  return bytes;
}

bool Format::mayTrim(const Layout& layout) const {
  // A trimmed ordered dictionary could not be put back in order beside another piece's.
  return mode == DictionaryMode::Trim && !layout.ordered;
}

bool Format::trims(const Node& node, int64_t length) const {
  constexpr int64_t kSmallDictionaryBytes = 512;
  return mayTrim(*node.layout) &&
         (node.isNarrowed ||
          node.dictionaryBytes > std::max(kSmallDictionaryBytes, node.layout->slotBytes(length) / 2) ||
          node.dictionarySize > indexCapacity(*node.layout));
}

int64_t Format::layOut(std::span<const Extent> extents, std::vector<NodeHeader>& header) const {
  header.resize(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    checkSlotsFit(*nodes[i].layout, extents);
    const int64_t length = extents[i].length;
    header[i].length = length;
    header[i].validity.size = nodes[i].nullable ? (length + 7) / 8 : 0;
    header[i].slots.size = nodes[i].layout->slotBytes(length);
    header[i].data.size = extents[i].dataBytes;
  }
  return placeBuffers(header);
}

std::vector<Column*> childrenAt(std::span<Column* const> columns, size_t child) {
  std::vector<Column*> children(columns.size());
  std::ranges::transform(columns, children.begin(), [child](Column* column) { return &column->children[child]; });
  return children;
}

}  // namespace gx
