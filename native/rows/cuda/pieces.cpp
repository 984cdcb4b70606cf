#include "rows/cuda/pieces.hpp"

#include <algorithm>
#include <ranges>

namespace gx {

using Form = kernels::Writer::Form;

DevicePieces::DevicePieces(Batch& batch, Survey& survey, const std::vector<bool>& isScattered)
    : batch_(batch),
      survey_(survey),
      segments_(survey.nodes.size()),
      extents_(segments_.size()),
      isScattered_(isScattered) {
  for (size_t i = 0; i < segments_.size(); ++i) addWriters(i);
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

void DevicePieces::addWriters(size_t index) {
  const Layout& layout = *survey_.format.nodes[index].layout;
  const Survey::Node& node = survey_.nodes[index];
  const int64_t* valueBounds = layout.kind == Kind::Dictionary ? survey_.nodes[index + 1].cells.level.bounds : nullptr;
  const auto add = [&](Form form, const uint32_t* bits = nullptr) {
    writers_.push_back(
        {form, node.cells, layout.width, node.unit, bits, node.sizes, node.variantRows, node.dictionary, valueBounds});
  };
  add(Form::Bits, node.validity);
  switch (layout.kind) {
    case Kind::Bits: add(Form::Bits, node.booleans); break;
    case Kind::Bytes:
    case Kind::List: add(Form::Offsets); break;
    case Kind::View: add(Form::Views); break;
    case Kind::Dictionary: add(Form::Indices); break;
    default: add(Form::Fixed);
  }
  add(layout.kind == Kind::DenseUnion ? Form::VariantOffsets : Form::Characters);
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
  Packed piece = measure(partition);
  for (size_t i = 0; i < piece.header.size(); ++i) {
    NodeHeader header = piece.header[i];
    if (survey_.format.nodes[i].layout->kind == Kind::Bits) {
      header.slots.size = header.length;
      writers_[(i * kBuffers) + 1].form = Form::BitsAsBytes;
    }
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
  const std::array sizes{header.validity.size, isScattered_[node] ? 0 : header.slots.size, header.data.size};
  for (size_t buffer = 0; buffer < kBuffers; ++buffer) {
    if (sizes[buffer] == 0 || addresses[buffer] == nullptr) continue;
    const kernels::Strip strip{addresses[buffer], 0, static_cast<uint32_t>((node * kBuffers) + buffer),
                               static_cast<uint32_t>(segments_[node]), isTrimmed ? 1U : 0U};
    if (const kernels::Writer& writer = writers_[strip.writer]; writer.form == Form::Characters) {
      characters_.add(strip, kernels::tasksForCharacters(header.length, sizes[buffer]));
    } else {
      slots_.add(strip, kernels::tasksForSlots(writer, header.length));
    }
  }
}

size_t DevicePieces::bytesToStage() const {
  return std::span(writers_).size_bytes() + std::span(slots_.list).size_bytes() +
         std::span(characters_.list).size_bytes() + std::span(paddings_).size_bytes();
}

void DevicePieces::write() {
  kernels::clearPadding(batch_, paddings_);
  const kernels::Writer* writers = batch_.upload(writers_);
  kernels::writeSlots(batch_, writers, slots_);
  kernels::writeCharacters(batch_, writers, characters_);
}

}  // namespace gx
