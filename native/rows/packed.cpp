#include "rows/packed.hpp"

#include <algorithm>
#include <utility>

namespace gx {

int64_t placeBuffers(std::span<NodeHeader> header) {
  const auto place = [header](int64_t alignment) {
    int64_t size = 0;
    for (NodeHeader& node : header) {
      for (Region* region : {&node.validity, &node.slots, &node.data})
        region->offset = std::exchange(size, size + padded(region->size, alignment));
    }
    return padded(size);
  };
  constexpr int64_t kNegligible = 1024;
  const int64_t tight = place(kTightAlignment);
  const int64_t aligned = place(Buffer::kAlignment);
  return aligned - tight > std::max(kNegligible, tight / 16) ? place(kTightAlignment) : aligned;
}

Column unpack(const Layout& layout, std::span<const NodeHeader> header, Bytes block) {
  if (layout.index >= header.size()) layout.fail("CORRUPT_DATA", "is missing from the table's header");
  const NodeHeader& node = header[layout.index];
  const auto bytesOf = [&](Region region) {
    if (region.offset < 0 || region.size < 0 || region.offset % kTightAlignment != 0 ||
        static_cast<size_t>(region.offset + region.size) > block.size()) {
      layout.fail("CORRUPT_DATA", "lies outside the table's block");
    }
    return block.subspan(region.offset, region.size);
  };

  Column column;
  column.layout = &layout;
  column.length = node.length;
  column.nullCount = node.nullCount;
  column.validity = bytesOf(node.validity);
  column.slots = bytesOf(node.slots);
  column.data = {bytesOf(node.data)};
  column.children.reserve(layout.children.size());
  for (const Layout& child : layout.children) column.children.push_back(unpack(child, header, block));
  return column;
}

}  // namespace gx
