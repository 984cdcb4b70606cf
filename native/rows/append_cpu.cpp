#include <algorithm>
#include <limits>
#include <type_traits>

#include "common/simd.hpp"
#include "rows/append.hpp"
#include "rows/append_strings.hpp"
#include "rows/copy.hpp"
#include "rows/gather_slots.hpp"
#include "rows/prefetch.hpp"

namespace gx {
namespace {

void appendFixed(const Sink& sink, const uint8_t* slots, int64_t width, Range rows) {
  copyColumn(sink.slots + (sink.row * width), slots + (rows.first * width), rows.count * width, sink.isCold);
}

void appendFixed(const Sink& sink, const uint8_t* slots, int64_t width, Picks rows) {
  gatherSlots(sink.slots + (sink.row * width), slots + (rows.first * width), width, rows, sink.isCold);
}

/// For indices that stay as they are. One that has changed to lie outside the dictionary becomes its last, which costs
/// less than to notice it.
template <typename Index, typename Rows>
void copyIndices(const Column& column, Rows rows, const Sink& sink) {
  const uint64_t most = std::numeric_limits<Index>::max() >> (column.layout->meaning == Meaning::Unsigned ? 0 : 1);
  const auto last = static_cast<Index>(std::min<uint64_t>(most, column.valueCount - 1));
  const auto bound = [last](auto indices) { return indices < last ? indices : last; };
  uint8_t* to = sink.slots + (sink.row * sizeof(Index));
  const uint8_t* from = column.slots.data();
  if constexpr (sizeof(Index) >= 4) {
    vectorized([=, isCold = sink.isCold] {
      const auto next = [rows, block = from + (rows.first * sizeof(Index))](int64_t i) {
        return load<Index>(block, rows[i] - rows.first);
      };
      fillSlots(to, rows.count, isCold, slotsAhead(from, sizeof(Index), rows), next, bound);
    });
  } else {
    if constexpr (std::is_same_v<Rows, Picks>) appendFixed(sink, from, sizeof(Index), rows);
    vectorized([=] {
      const uint8_t* adjacent = std::is_same_v<Rows, Picks> ? to : from + (rows.first * sizeof(Index));
      for (int64_t i = 0; i < rows.count; ++i) store<Index>(to, i, bound(load<Index>(adjacent, i)));
    });
  }
}

template <typename Index, typename Rows>
void appendIndicesAs(const Column& column, Rows rows, const Sink& sink) {
  const std::vector<uint32_t>* kept = sink.keptCodes;
  if (kept == nullptr && column.codes == nullptr && column.validity.empty() && column.layout->width == sizeof(Index))
    return copyIndices<Index>(column, rows, sink);
  for (int64_t i = 0; i < rows.count; ++i) {
    int64_t index = 0;
    // The bits that have been copied cannot change any more.
    if (sink.validity == nullptr || bitAt(sink.validity, sink.row + i)) {
      const uint32_t code = column.code(rows[i]);
      index = kept == nullptr ? code : std::ranges::lower_bound(*kept, code) - kept->begin();
      column.require(kept == nullptr || index < std::ssize(*kept));
    }
    store(sink.slots, sink.row + i, static_cast<Index>(index));
  }
}

template <typename Rows>
void appendIndices(const Layout& target, const Column& column, Rows rows, const Sink& sink) {
  switch (target.width) {
    case 1: appendIndicesAs<uint8_t>(column, rows, sink); break;
    case 2: appendIndicesAs<uint16_t>(column, rows, sink); break;
    case 4: appendIndicesAs<uint32_t>(column, rows, sink); break;
    default: appendIndicesAs<uint64_t>(column, rows, sink);
  }
}

/// It goes by the type codes that it has copied, which cannot change any more.
template <typename Rows>
void appendUnion(const Layout& target, const Column& column, Rows rows, Sink* sinks) {
  const Sink& sink = sinks[target.index];
  appendFixed(sink, column.slots.data(), target.width, rows);
  for (int64_t i = 0; i < rows.count; ++i) {
    const int child = column.layout->childOfCode[sink.slots[sink.row + i]];
    column.require(child >= 0);
    if (target.kind != Kind::DenseUnion) continue;
    const Layout& childTarget = target.children[child];
    store(sink.data, sink.row + i, static_cast<int32_t>(sinks[childTarget.index].row));
    append(childTarget, column.children[child], Range{column.variantAt(rows[i], child).row, 1}, sinks);
  }
}

template <typename Rows>
void appendRows(const Layout& target, const Column& column, Rows rows, Sink* sinks) {
  if (rows.count == 0) return;
  Sink& sink = sinks[target.index];
  column.require(rows.count <= sink.length - sink.row);
  if (sink.validity != nullptr) {
    if (column.validity.empty()) {
      fillBits(sink.validity, sink.row, rows.count, [](int64_t, int64_t count) { return (1U << count) - 1; });
    } else {
      copyBits(sink.validity, sink.row, column.validity.data(), column.bitOffset, rows);
    }
  }
  switch (target.kind) {
    case Kind::Bits: copyBits(sink.slots, sink.row, column.slots.data(), column.bitOffset, rows); break;
    case Kind::Fixed: appendFixed(sink, column.slots.data(), target.width, rows); break;
    case Kind::SparseUnion:
    case Kind::DenseUnion: appendUnion(target, column, rows, sinks); break;
    case Kind::Bytes:
    case Kind::List: appendWithOffsets(target, column, rows, sink); break;
    case Kind::View: appendViews(column, rows, sink); break;
    case Kind::Dictionary: appendIndices(target, column, rows, sink); break;
    default: break;
  }

  if (target.kind != Kind::DenseUnion) {
    forEachChild(column, rows, [&](size_t child, auto childRows) {
      append(target.children[child], column.children[child], childRows, sinks);
    });
  }
  if (target.kind == Kind::List) column.require(sinks[target.children[0].index].row == sink.filled);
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
