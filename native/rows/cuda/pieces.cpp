#include "rows/cuda/pieces.hpp"

#include <algorithm>
#include <ranges>

namespace gx {

DevicePieces::DevicePieces(Batch& batch, Survey& survey)
    : batch_(batch),
      survey_(survey),
      segments_(survey.nodes.size()),
      extents_(segments_.size()),
      strips_(segments_.size()) {
  // Inner dictionaries first, as the size of an outer one includes theirs.
  for (size_t i = segments_.size(); i-- > 0;) {
    Format::Node& node = survey.format.nodes[i];
    if (node.layout->kind != Kind::Dictionary) continue;
    const Layout& values = node.layout->children[0];
    std::ranges::fill(extents_, Extent{});
    choose(values, survey.nodes[i].cells.level.segments, false);
    node.dictionarySize = extents_[values.index].length;
    node.dictionaryBytes = survey.format.estimateBytes(extents_);
  }
}

Range DevicePieces::between(const int64_t* totals, int64_t segment) const {
  const int64_t* fetched = batch_.fetched(totals);
  return {fetched[segment], fetched[segment + 1] - fetched[segment]};
}

Extent DevicePieces::extentOf(size_t node, int64_t firstSegment, int64_t endSegment) const {
  const auto sum = [&](const int64_t* totals) {
    return batch_.fetched(totals)[endSegment] - batch_.fetched(totals)[firstSegment];
  };
  const Survey::Node& surveyed = survey_.nodes[node];
  const int64_t length = sum(surveyed.cells.level.bounds);
  if (surveyed.bytesBefore != nullptr) return {length, sum(surveyed.bytesBefore)};
  return {length, survey_.format.nodes[node].layout->kind == Kind::DenseUnion ? length * 4 : 0};
}

int64_t DevicePieces::estimateBytes() const {
  const int64_t partitions = survey_.nodes[0].cells.level.segments;
  std::vector<Extent> extents(extents_.size());
  for (size_t i = 0; i < extents.size(); ++i) {
    if (survey_.nodes[i].cells.level.segments == partitions) extents[i] = extentOf(i, 0, partitions);
  }
  return survey_.format.estimateBytes(extents);
}

void DevicePieces::choose(const Layout& layout, int64_t segment, bool withValues) {
  segments_[layout.index] = segment;
  extents_[layout.index] = extentOf(layout.index, segment, segment + 1);
  if (layout.kind == Kind::Dictionary) {
    if (!withValues) return;
    const bool trims = survey_.format.trims(survey_.format.nodes[layout.index], extents_[layout.index].length);
    if (!trims) segment = survey_.nodes[layout.index].cells.level.segments;
  }
  for (const Layout& child : layout.children) choose(child, segment, withValues);
}

Packed DevicePieces::layOut(uint32_t partition) {
  Packed piece;
  piece.partition = partition;
  choose(survey_.format.layout(), partition, true);
  piece.size = survey_.format.layOut(extents_, piece.header);
  return piece;
}

void DevicePieces::countNulls(Packed& piece) const {
  for (size_t i = 0; i < piece.header.size(); ++i) {
    NodeHeader& header = piece.header[i];
    int64_t valid = survey_.format.nodes[i].layout->kind == Kind::Null ? 0 : header.length;
    if (const int64_t* totals = survey_.nodes[i].validBefore) valid = between(totals, segments_[i]).count;
    header.setNullCount(header.length - valid);
  }
}

Packed DevicePieces::measure(uint32_t partition) {
  Packed piece = layOut(partition);
  countNulls(piece);
  return piece;
}

void DevicePieces::add(Packed& piece) {
  choose(survey_.format.layout(), piece.partition, true);
  uint8_t* block = piece.block->data();
  forEachPadding(piece,
                 [&](Region padding) { paddings_.push_back({block + padding.offset + padding.size, padding.size}); });
  for (size_t i = 0; i < piece.header.size(); ++i) {
    const NodeHeader& header = piece.header[i];
    addStrips(i, header, {block + header.validity.offset, block + header.slots.offset, block + header.data.offset});
  }
  countNulls(piece);
}

Packed DevicePieces::addAt(uint32_t partition, const Addresses& addresses) {
  bytePerBit_ = true;
  Packed piece = measure(partition);
  for (size_t i = 0; i < piece.header.size(); ++i) {
    NodeHeader header = piece.header[i];
    if (survey_.format.nodes[i].layout->kind == Kind::Bits) header.slots.size = header.length;
    addStrips(i, header, addresses.at(i));
    const std::array sizes{header.validity.size, header.slots.size, header.data.size};
    for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
      const int64_t room = padded(sizes[buffer]);
      uint8_t* start = addresses[i][buffer];
      if (start != nullptr && room > sizes[buffer]) paddings_.push_back({start + room, room - sizes[buffer]});
    }
  }
  return piece;
}

void DevicePieces::addStrips(size_t node, const NodeHeader& header, const std::array<uint8_t*, 3>& addresses) {
  const Layout& layout = *survey_.format.nodes[node].layout;
  const bool isTrimmed = layout.kind == Kind::Dictionary && segments_[node + 1] == segments_[node];
  const Range kept = isTrimmed ? rowsOf(node + 1, segments_[node]) : Range{0, -1};
  const auto add = [&](std::vector<kernels::Strip>& strips, uint8_t* to, int64_t size) {
    if (size > 0 && to != nullptr) strips.push_back({to, size, rowsOf(node, segments_[node]), kept, 0});
  };
  add(strips_[node].validity, addresses[0], header.validity.size);
  add(strips_[node].slots, addresses[1], header.slots.size);
  add(strips_[node].data, addresses[2], header.data.size);
}

void DevicePieces::clearPadding() { kernels::clearPadding(batch_, paddings_); }

void DevicePieces::write(const Layout& layout, bool withSlots) {
  const Survey::Node& node = survey_.nodes[layout.index];
  const auto& [validity, slots, data] = strips_[layout.index];
  kernels::writeBits(batch_, validity, node.validity);
  if (!withSlots) return;
  switch (layout.kind) {
    case Kind::Bits:
      (bytePerBit_ ? kernels::writeBitsAsBytes : kernels::writeBits)(batch_, slots, node.booleans);
      break;
    case Kind::Bytes:
    case Kind::List: kernels::writeOffsets(batch_, slots, node.sizes, layout.width); break;
    case Kind::View: kernels::writeViews(batch_, slots, node.cells, node.sizes); break;
    case Kind::Dictionary: kernels::writeIndices(batch_, slots, node.cells, node.dictionary, layout.width); break;
    default: kernels::writeFixed(batch_, slots, node.cells, layout.width, node.unit);
  }
  if (layout.kind == Kind::DenseUnion) {
    kernels::writeVariantOffsets(batch_, data, node.cells, node.variantRows);
  } else {
    kernels::writeCharacters(batch_, data, node.cells, node.sizes);
  }
}

}  // namespace gx
