#include <algorithm>
#include <array>
#include <cstring>

#include "common/simd.hpp"
#include "rows/append.hpp"
#include "rows/copy.hpp"

namespace gx {
namespace {

void appendBits(uint8_t* out, int64_t at, const uint8_t* bits, int64_t bitOffset, Range rows) {
  fillBits(out, at, rows.count, [=](int64_t i, int64_t count) {
    const int64_t first = bitOffset + rows[i];
    const unsigned pair = bits[first >> 3] | (bits[(first + count - 1) >> 3] << 8);
    return (pair >> (first & 7)) & ((1U << count) - 1);
  });
}

void appendBits(uint8_t* out, int64_t at, const uint8_t* bits, int64_t bitOffset, Picks rows) {
  fillBits(out, at, rows.count, [=](int64_t i, int64_t count) {
    unsigned chunk = 0;
    for (int64_t bit = 0; bit < count; ++bit) chunk |= unsigned{bitAt(bits, bitOffset + rows[i + bit])} << bit;
    return chunk;
  });
}

template <size_t Width>
void gather(uint8_t* __restrict out, const uint8_t* __restrict block, Picks rows) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < rows.count; ++i) std::memcpy(out + (i * Width), block + (rows.at[i] * Width), Width);
}

/// Streaming pays only where a selection fills many whole cache lines.
void gatherWords(uint8_t* __restrict out, const uint8_t* __restrict block, Picks rows) {
  constexpr int64_t kManyRows = 256;
  if (rows.count < kManyRows) {
    gather<8>(out, block, rows);
    return;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < rows.count; ++i) streamWord(out + (i * 8), load<int64_t>(block, rows.at[i]));
}

void appendFixed(const Sink& sink, const uint8_t* slots, int64_t width, Range rows) {
  copyColumn(sink.slots + (sink.row * width), slots + (rows.first * width), rows.count * width, sink.isCold);
}

void appendFixed(const Sink& sink, const uint8_t* slots, int64_t width, Picks rows) {
  uint8_t* out = sink.slots + (sink.row * width);
  const uint8_t* block = slots + (rows.first * width);
  switch (width) {
    case 1: gather<1>(out, block, rows); break;
    case 2: gather<2>(out, block, rows); break;
    case 4: gather<4>(out, block, rows); break;
    case 8: gatherWords(out, block, rows); break;
    case 16: gather<16>(out, block, rows); break;
    case 32: gather<32>(out, block, rows); break;
    default:
      for (int64_t i = 0; i < rows.count; ++i) copyBytes(out + (i * width), block + (rows.at[i] * width), width);
  }
}

/// Writes the offsets of a List or Bytes column.
template <typename To, typename From, typename Rows>
void appendOffsets(const Column& column, Rows rows, Sink& sink) {
  const uint8_t* from = column.slots.data();
  uint8_t* to = sink.slots + ((sink.row + 1) * sizeof(To));
  int64_t filled = sink.filled;
  if constexpr (std::is_same_v<Rows, Range>) {
    const int64_t shift = filled - load<From>(from, rows.first);
    for (int64_t i = 0; i < rows.count; ++i) store(to, i, static_cast<To>(load<From>(from, rows[i] + 1) + shift));
    filled = load<From>(from, rows.end()) + shift;
  } else {
    for (int64_t i = 0; i < rows.count; ++i) {
      filled += load<From>(from, rows[i] + 1) - load<From>(from, rows[i]);
      store(to, i, static_cast<To>(filled));
    }
  }
  sink.filled = filled;
}

template <typename To, typename From>
void appendStrings(const Column& column, Range rows, Sink& sink) {
  const Range characters = column.elements(rows);
  copyColumn(sink.data + sink.filled, column.data[0].data() + characters.first, characters.count, sink.isCold);
  appendOffsets<To, From>(column, rows, sink);
}

/// Strings of up to `Short` bytes are copied as that fixed size, which needs no call; the next overwrites the excess.
template <int64_t Short, typename To, typename From>
void gatherStrings(const Column& column, Picks rows, Sink& sink) {
  const uint8_t* offsets = column.slots.data();
  const uint8_t* characters = column.data[0].data();
  const int64_t lastSource = static_cast<int64_t>(column.data[0].size()) - Short;
  const int64_t lastTarget = sink.dataSize - Short;
  uint8_t* outOffsets = sink.slots + ((sink.row + 1) * sizeof(To));
  uint8_t* out = sink.data;
  int64_t filled = sink.filled;
  for (int64_t i = 0; i < rows.count; ++i) {
    const int64_t first = load<From>(offsets, rows[i]);
    const int64_t size = load<From>(offsets, rows[i] + 1) - first;
    if (size <= Short && first <= lastSource && filled <= lastTarget) {
      std::memcpy(out + filled, characters + first, Short);
    } else {
      copyBytes(out + filled, characters + first, size);
    }
    filled += size;
    store(outOffsets, i, static_cast<To>(filled));
  }
  sink.filled = filled;
}

/// For strings of one size, whose offsets need not be read.
template <typename To>
void gatherUniform(const Column& column, Picks rows, Sink& sink) {
  constexpr int64_t kShort = 8;
  const int64_t size = column.uniformSize;
  const int64_t first = column.offset(rows.first);
  const uint8_t* block = column.data[0].data() + first;
  uint8_t* out = sink.data + sink.filled;
  int64_t done = 0;
  if (size < kShort) {
    // The last few are too near the end of one buffer or the other for a whole word.
    const int64_t lastSource = static_cast<int64_t>(column.data[0].size()) - first - kShort;
    for (; done < rows.count - kShort && rows.at[done] * size <= lastSource; ++done) {
      std::memcpy(out + (done * size), block + (rows.at[done] * size), kShort);
    }
  }
  for (; done < rows.count; ++done) copyBytes(out + (done * size), block + (rows.at[done] * size), size);
  uint8_t* offsets = sink.slots + ((sink.row + 1) * sizeof(To));
  vectorized([=, filled = static_cast<To>(sink.filled), step = static_cast<To>(size)] {
    To offset = filled;
    for (int64_t i = 0; i < rows.count; ++i) store(offsets, i, offset += step);
  });
  sink.filled += rows.count * size;
}

template <typename To, typename From>
void appendStrings(const Column& column, Picks rows, Sink& sink) {
  if (column.uniformSize > 0) {
    gatherUniform<To>(column, rows, sink);
  } else if (sink.filled <= sink.row * 16) {
    gatherStrings<32, To, From>(column, rows, sink);
  } else {
    gatherStrings<64, To, From>(column, rows, sink);
  }
}

void appendData(Bytes value, Sink& sink) {
  const auto size = static_cast<int64_t>(value.size());
  copyBytes(sink.data + sink.filled, value.data(), size);
  sink.filled += size;
}

template <typename Rows>
void appendWithOffsets(const Layout& target, const Column& column, Rows rows, Sink& sink) {
  withOffsetType(target, [&]<typename To>(To) {
    if (column.kind() == Kind::View) {
      for (int64_t i = 0; i < rows.count; ++i) {
        appendData(column.bytes(rows[i]), sink);
        store(sink.slots, sink.row + i + 1, static_cast<To>(sink.filled));
      }
      return;
    }
    withOffsetType(*column.layout, [&]<typename From>(From) {
      if (target.kind == Kind::List) {
        appendOffsets<To, From>(column, rows, sink);
      } else {
        appendStrings<To, From>(column, rows, sink);
      }
    });
  });
}

using ViewWords = std::array<uint64_t, 2>;

/// For each size that is held inline, the bits of a view that are in use. The others must leave as zeros.
constexpr auto kInlineMasks = [] {
  std::array<ViewWords, ViewSlot::kInline + 1> masks{};
  for (size_t size = 0; size < masks.size(); ++size) {
    for (size_t byte = 0; byte < sizeof(int32_t) + size; ++byte)
      masks[size][byte / 8] |= uint64_t{0xff} << (byte % 8 * 8);
  }
  return masks;
}();

/// appendViews() from views, without a call for each short string.
template <typename Rows>
void copyViews(const Column& column, Rows rows, Sink& sink) {
  constexpr int64_t kShort = 48;
  const uint8_t* slots = column.slots.data();
  const Bytes* buffers = column.data.data();
  const bool hasNulls = !column.validity.empty();
  uint8_t* outSlots = sink.slots + (sink.row * sizeof(ViewSlot));
  uint8_t* out = sink.data;
  const int64_t lastTarget = sink.dataSize - kShort;
  int64_t filled = sink.filled;
  for (int64_t i = 0; i < rows.count; ++i) {
    const int32_t size = hasNulls && column.isNull(rows[i]) ? 0 : load<int32_t>(slots, rows[i] * 4);
    if (size <= ViewSlot::kInline) {
      const uint64_t kept = size == 0 ? 0 : kInlineMasks[size][0];
      store(outSlots, 2 * i, load<uint64_t>(slots, 2 * rows[i]) & kept);
      store(outSlots, (2 * i) + 1, load<uint64_t>(slots, (2 * rows[i]) + 1) & kInlineMasks[size][1]);
      continue;
    }
    const auto view = load<ViewSlot>(slots, rows[i]);
    const Bytes source = buffers[view.buffer].subspan(view.offset);
    if (size <= kShort && std::ssize(source) >= kShort && filled <= lastTarget) {
      std::memcpy(out + filled, source.data(), kShort);
    } else {
      copyBytes(out + filled, source.data(), size);
    }
    store(outSlots, i, ViewSlot{size, load<uint32_t>(source.data()), 0, static_cast<int32_t>(filled)});
    filled += size;
  }
  sink.filled = filled;
}

/// Views are rewritten to point into the piece's one data buffer, so that it carries no bytes of other rows.
template <typename Rows>
void appendViews(const Column& column, Rows rows, Sink& sink) {
  for (int64_t i = 0; i < rows.count; ++i) {
    const Bytes value = column.bytes(rows[i]);
    const auto size = static_cast<int32_t>(value.size());
    const int64_t row = sink.row + i;
    if (size <= ViewSlot::kInline) {
      store(sink.slots, row, ViewSlot{size, 0, 0, 0});
      copyBytes(sink.slots + (row * sizeof(ViewSlot)) + sizeof(size), value.data(), size);
    } else {
      store(sink.slots, row, ViewSlot{size, load<uint32_t>(value.data()), 0, static_cast<int32_t>(sink.filled)});
      appendData(value, sink);
    }
  }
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
      appendBits(sink.validity, sink.row, column.validity.data(), column.bitOffset, rows);
    }
  }
  switch (target.kind) {
    case Kind::Bits: appendBits(sink.slots, sink.row, column.slots.data(), column.bitOffset, rows); break;
    case Kind::Fixed:
    case Kind::SparseUnion:
    case Kind::DenseUnion: appendFixed(sink, column.slots.data(), target.width, rows); break;
    case Kind::Bytes:
    case Kind::List: appendWithOffsets(target, column, rows, sink); break;
    case Kind::View:
      if (column.kind() == Kind::View) {
        copyViews(column, rows, sink);
      } else {
        appendViews(column, rows, sink);
      }
      break;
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
