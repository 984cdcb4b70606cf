#include "rows/sinks.hpp"

#include <cstring>

namespace gx {

void openSinks(const Format& format, const Packed& table, std::span<Sink> sinks) {
  uint8_t* start = table.block->data();
  for (size_t i = 0; i < sinks.size(); ++i) {
    const Layout& layout = *format.nodes[i].layout;
    const NodeHeader& header = table.header[i];
    Sink& sink =
        sinks[i] = {nullptr, start + header.slots.offset, start + header.data.offset, header.length, header.data.size};
    if (format.nodes[i].nullable) {
      sink.validity = start + header.validity.offset;
      std::memset(sink.validity, 0, header.validity.size);
    }
    if (layout.kind == Kind::Bits) std::memset(sink.slots, 0, header.slots.size);
    if (layout.kind == Kind::Bytes || layout.kind == Kind::List) std::memset(sink.slots, 0, layout.width);
  }
}

void requireFilled(const Format& format, std::span<const Sink> sinks, std::span<const Extent> extents) {
  for (size_t i = 1; i < sinks.size(); ++i) {
    const Layout& layout = *format.nodes[i].layout;
    const bool isText = layout.kind == Kind::Bytes || layout.kind == Kind::View;
    requireUnchanged(sinks[i].row == extents[i].length && (!isText || sinks[i].filled == extents[i].dataBytes), layout);
  }
}

void seal(const Format& format, Packed& table) {
  uint8_t* start = table.block->data();
  forEachPadding(table, [start](Region padding) { std::memset(start + padding.offset, 0, padding.size); });
  for (size_t i = 0; i < table.header.size(); ++i) {
    NodeHeader& header = table.header[i];
    int64_t valid = format.nodes[i].layout->kind == Kind::Null ? 0 : header.length;
    if (format.nodes[i].nullable) valid = countSetBits(start + header.validity.offset, 0, header.length);
    header.setNullCount(header.length - valid);
  }
}

}  // namespace gx
