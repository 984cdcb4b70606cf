#include <algorithm>

#include "rows/append.hpp"
#include "rows/append_strings.hpp"
#include "rows/copy.hpp"
#include "rows/gather_slots.hpp"

namespace gx {
namespace {

void appendFixed(const Sink& sink, const uint8_t* slots, int64_t width, Range rows) {
  copyColumn(sink.slots + (sink.row * width), slots + (rows.first * width), rows.count * width, sink.isCold);
}

void appendFixed(const Sink& sink, const uint8_t* slots, int64_t width, Picks rows) {
  gatherSlots(sink.slots + (sink.row * width), slots + (rows.first * width), width, rows, sink.isCold);
}

template <typename Index, typename Rows>
void appendIndicesAs(const Column& column, Rows rows, const Sink& sink) {
  const std::vector<uint32_t>* kept = sink.keptCodes;
  for (int64_t i = 0; i < rows.count; ++i) {
    int64_t index = 0;
    if (!column.isNull(rows[i])) {
      const uint32_t code = column.code(rows[i]);
      index = kept == nullptr ? code : std::ranges::lower_bound(*kept, code) - kept->begin();
    }
    store(sink.slots, sink.row + i, static_cast<Index>(index));
  }
}

template <typename Rows>
void appendIndices(const Layout& target, const Column& column, Rows rows, const Sink& sink) {
  if (sink.keptCodes == nullptr && column.codes == nullptr && column.validity.empty() &&
      column.layout->width == target.width) {
    appendFixed(sink, column.slots.data(), target.width, rows);
    return;
  }
  switch (target.width) {
    case 1: appendIndicesAs<uint8_t>(column, rows, sink); break;
    case 2: appendIndicesAs<uint16_t>(column, rows, sink); break;
    case 4: appendIndicesAs<uint32_t>(column, rows, sink); break;
    default: appendIndicesAs<uint64_t>(column, rows, sink);
  }
}

template <typename Rows>
void appendRows(const Layout& target, const Column& column, Rows rows, Sink* sinks) {
  if (rows.count == 0) return;
  Sink& sink = sinks[target.index];
  if (sink.validity != nullptr) {
    if (column.validity.empty()) {
      fillBits(sink.validity, sink.row, rows.count, [](int64_t, int64_t count) { return (1U << count) - 1; });
    } else {
      copyBits(sink.validity, sink.row, column.validity.data(), column.bitOffset, rows);
    }
  }
  switch (target.kind) {
    case Kind::Bits: copyBits(sink.slots, sink.row, column.slots.data(), column.bitOffset, rows); break;
    case Kind::Fixed:
    case Kind::SparseUnion:
    case Kind::DenseUnion: appendFixed(sink, column.slots.data(), target.width, rows); break;
    case Kind::Bytes:
    case Kind::List: appendWithOffsets(target, column, rows, sink); break;
    case Kind::View: appendViews(column, rows, sink); break;
    case Kind::Dictionary: appendIndices(target, column, rows, sink); break;
    default: break;
  }

  int64_t unionRow = sink.row;
  forEachChild(column, rows, [&](size_t child, auto childRows) {
    const Layout& childTarget = target.children[child];
    if (target.kind == Kind::DenseUnion)
      store(sink.data, unionRow++, static_cast<int32_t>(sinks[childTarget.index].row));
    append(childTarget, column.children[child], childRows, sinks);
  });
  sink.row += rows.count;
}

}  // namespace

void append(const Layout& target, const Column& column, Range rows, Sink* sinks) {
  appendRows(target, column, rows, sinks);
}

void append(const Layout& target, const Column& column, Picks rows, Sink* sinks) {
  appendRows(target, column, rows, sinks);
}

}  // namespace gx
