#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "memory/buffer.hpp"
#include "rows/column.hpp"

namespace gx {

/// The least that a buffer is aligned to. Kernels store this many bytes at a time.
constexpr int64_t kTightAlignment = 16;

inline int64_t padded(int64_t size, int64_t alignment = Buffer::kAlignment) {
  return (size + alignment - 1) & -alignment;
}

struct Region {
  int64_t offset = 0;
  int64_t size = 0;
};

/// Where one layout node lies in a block. JavaScript sees it as eight numbers.
struct NodeHeader {
  static constexpr size_t kWords = 8;
  int64_t length = 0;
  int64_t nullCount = 0;
  Region validity;
  Region slots;
  Region data;

  /// A bitmap without nulls keeps its room in the block, but is not shown.
  void setNullCount(int64_t count) {
    nullCount = count;
    if (count == 0) validity.size = 0;
  }
};

/// A table in one buffer, with a header for each node of its layout.
struct Packed {
  uint32_t partition = 0;
  std::vector<NodeHeader> header;
  /// Known before there is a block.
  int64_t size = 0;
  BufferRef block;
};

/// Gives each buffer its offset, from the sizes alone, and returns the table's size, a multiple of 64. Buffers are
/// aligned to 64 bytes, unless the table is so wide and short that this would waste much of it.
int64_t placeBuffers(std::span<NodeHeader> header);

/// Calls `visit(region)` for the padding after each buffer of a table whose null counts have not been set.
template <typename Visit>
void forEachPadding(const Packed& table, const Visit& visit) {
  int64_t end = 0;
  const auto reach = [&](Region next) {
    if (next.offset > end) visit(Region{end, next.offset - end});
    end = next.offset + next.size;
  };
  for (const NodeHeader& node : table.header) {
    for (const Region region : {node.validity, node.slots, node.data}) reach(region);
  }
  reach({table.size, 0});
}

/// The columns that `header` describes. Throws CORRUPT_DATA if it points outside `block`. Reads none of the block.
Column unpack(const Layout& layout, std::span<const NodeHeader> header, Bytes block);

}  // namespace gx
