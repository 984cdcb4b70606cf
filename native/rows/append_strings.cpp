#include "rows/append_strings.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/simd.hpp"
#include "rows/copy.hpp"
#include "rows/gather_slots.hpp"
#include "rows/offsets.hpp"
#include "rows/prefetch.hpp"

namespace gx {
namespace {

/// Collects characters in the first-level cache, and writes them out many lines at a time. A string of up to `Short`
/// bytes is copied as that fixed size, which needs no call and no branch on its size; the next overwrites the excess.
template <int64_t Short>
class CharacterWriter {
 public:
  static constexpr int64_t kFull = 4096;
  using Stage = std::array<uint8_t, kFull + Short>;

  /// The stage is apart, so that the compiler may keep the rest in registers.
  CharacterWriter(Stage& stage, const Column& column, const Sink& sink)
      : stage_(stage.data()), to_(sink.data + sink.filled), column_(&column), sink_(&sink) {}

  /// Throws unless the string lies within `source`. `first` is not negative.
  void add(Bytes source, int64_t first, int64_t size) {
    if (static_cast<uint64_t>(size) <= Short && first <= std::ssize(source) - Short && staged_ <= kFull) [[likely]] {
      std::memcpy(stage_ + staged_, source.data() + first, Short);
      staged_ += size;
      return;
    }
    column_->require(size >= 0 && size <= std::ssize(source) - first);
    if (size <= kFull - staged_) {
      copyBytes(stage_ + staged_, source.data() + first, size);
      staged_ += size;
    } else {
      to_ = write(to_, {stage_, static_cast<size_t>(staged_)}, source.subspan(first, size), *column_, *sink_);
      staged_ = 0;
    }
  }

  void finish() const { write(to_, {stage_, static_cast<size_t>(staged_)}, {}, *column_, *sink_); }

 private:
  [[gnu::noinline]] static uint8_t* write(uint8_t* to, Bytes staged, Bytes last, const Column& column,
                                          const Sink& sink) {
    column.require(std::ssize(staged) + std::ssize(last) <= sink.data + sink.dataSize - to);
    for (const Bytes bytes : {staged, last}) {
      copyColumn(to, bytes.data(), std::ssize(bytes), sink.isCold);
      to += bytes.size();
    }
    return to;
  }

  uint8_t* stage_;
  int64_t staged_ = 0;
  uint8_t* to_;
  const Column* column_;
  const Sink* sink_;
};

/// Calls `use(writer)` with one whose fixed size suits the strings of `sink`.
template <typename Use>
void withCharacterWriter(const Column& column, const Sink& sink, const Use& use) {
  const auto withShort = [&]<int64_t Short>(std::integral_constant<int64_t, Short>) {
    vectorized([&] {
      alignas(kCacheLine) typename CharacterWriter<Short>::Stage stage;
      CharacterWriter<Short> writer(stage, column, sink);
      use(writer);
      writer.finish();
    });
  };
  if (sink.dataSize <= sink.length * 16) {
    withShort(std::integral_constant<int64_t, 32>());
  } else {
    withShort(std::integral_constant<int64_t, 64>());
  }
}

/// Unsigned, so that sums of offsets which have changed cannot overflow.
template <typename Offset>
uint64_t offsetAt(const uint8_t* offsets, int64_t row) {
  return load<std::make_unsigned_t<Offset>>(offsets, row);
}

/// Copies the ends of `count` rows, and returns whether they are in order. The first row's start is in place.
template <typename To, typename From>
bool shiftOffsets(uint8_t* __restrict to, const uint8_t* __restrict from, int64_t count, uint64_t shift) {
  for (int64_t i = 1; i <= count; ++i) store(to, i, static_cast<To>(offsetAt<From>(from, i) + shift));
  return areInOrder<To>(to, {0, count});
}

/// Writes the offsets of a List or Bytes column, and checks what it has written.
template <typename To, typename From>
void appendOffsets(const Column& column, Range rows, Sink& sink) {
  const uint8_t* from = column.slots.data() + (rows.first * sizeof(From));
  uint8_t* to = sink.slots + (sink.row * sizeof(To));
  const uint64_t shift = sink.filled - offsetAt<From>(from, 0);
  // Many are checked in the first-level cache, on their way to a block that is not in any.
  constexpr int64_t kFew = 16;
  constexpr int64_t kStaged = 4096 / sizeof(To);
  if (rows.count < kFew) {
    column.require(shiftOffsets<To, From>(to, from, rows.count, shift));
    sink.filled = load<To>(to, rows.count);
    return;
  }
  vectorized([=, &column, &sink] {
    alignas(kCacheLine) std::array<uint8_t, kCacheLine + (kStaged * sizeof(To))> stage;
    uint8_t* start = stage.data() + kCacheLine - sizeof(To);
    for (int64_t done = 0; done < rows.count; done += kStaged) {
      const int64_t count = std::min(int64_t{kStaged}, rows.count - done);
      store(start, 0, static_cast<To>(sink.filled));
      column.require(shiftOffsets<To, From>(start, from + (done * sizeof(From)), count, shift));
      copyColumn(to + ((done + 1) * sizeof(To)), start + sizeof(To), count * sizeof(To), sink.isCold);
      sink.filled = load<To>(start, count);
    }
  });
}

template <typename To, typename From>
void appendOffsets(const Column& column, Picks rows, Sink& sink) {
  const uint8_t* from = column.slots.data() + (rows.first * sizeof(From));
  uint8_t* to = sink.slots + (sink.row * sizeof(To));
  uint64_t filled = sink.filled;
  for (int64_t i = 0; i < rows.count; ++i) {
    filled += offsetAt<From>(from, rows.at[i] + 1) - offsetAt<From>(from, rows.at[i]);
    store(to, i + 1, static_cast<To>(filled));
  }
  column.require(areInOrder<To>(to, {0, rows.count}));
  sink.filled = load<To>(to, rows.count);
}

template <typename To, typename From>
void appendStrings(const Column& column, Range rows, Sink& sink) {
  const Range characters = column.elements(rows);
  const int64_t end = sink.filled + characters.count;
  column.require(end <= sink.dataSize);
  copyColumn(sink.data + sink.filled, column.data[0].data() + characters.first, characters.count, sink.isCold);
  appendOffsets<To, From>(column, rows, sink);
  column.require(sink.filled == end);
}

template <typename To, typename From>
void gatherStrings(const Column& column, Picks rows, Sink& sink) {
  prefetchStrings(column, rows);
  withCharacterWriter(column, sink, [&](auto& writer) {
    // An offset that has become negative is read as another one.
    const auto offset = [offsets = column.slots.data() + (rows.first * sizeof(From))](int64_t row) {
      return readOnce(static_cast<int64_t>(offsetAt<From>(offsets, row) & INT64_MAX));
    };
    const Bytes characters = column.data[0];
    const uint16_t* at = rows.at;
    int64_t filled = sink.filled;
    fillSlots(sink.slots + ((sink.row + 1) * sizeof(To)), rows.count, sink.isCold, nullptr, [&](int64_t i) {
      const int64_t row = at[i];
      const int64_t first = offset(row);
      const int64_t size = offset(row + 1) - first;
      writer.add(characters, first, size);
      return static_cast<To>(filled += size);
    });
    sink.filled = filled;
  });
}

/// For strings of one size, whose offsets need not be read.
template <typename To>
void gatherUniform(const Column& column, Picks rows, Sink& sink) {
  const int64_t size = column.uniformSize;
  // Only a scatter knows of uniform sizes, and its picks are in order.
  const Bytes block = column.uniformCharacters({rows.first, rows.at[rows.count - 1] + 1});
  column.require(rows.count * size <= sink.dataSize - sink.filled);
  if (size <= 4) {
    gatherSlots(sink.data + sink.filled, block.data(), size, rows, false);
  } else {
    if (rows.ahead != 0) prefetchCharacters(column, {rows.ahead, rows.count});
    withCharacterWriter(column, sink, [=](auto& writer) {
      for (int64_t i = 0; i < rows.count; ++i) writer.add(block, rows.at[i] * size, size);
    });
  }
  vectorized([&sink, count = rows.count, filled = sink.filled, size] {
    fillSlots(sink.slots + ((sink.row + 1) * sizeof(To)), count, sink.isCold, nullptr,
              [offset = static_cast<To>(filled), size](int64_t) mutable { return offset += static_cast<To>(size); });
  });
  sink.filled += rows.count * size;
}

template <typename To, typename From>
void appendStrings(const Column& column, Picks rows, Sink& sink) {
  if (column.uniformSize > 0) {
    gatherUniform<To>(column, rows, sink);
  } else {
    gatherStrings<To, From>(column, rows, sink);
  }
}

void appendData(const Column& column, Bytes value, Sink& sink) {
  const auto size = static_cast<int64_t>(value.size());
  column.require(size <= sink.dataSize - sink.filled);
  copyBytes(sink.data + sink.filled, value.data(), size);
  sink.filled += size;
}

/// Masks for the bytes of a view that are copied as they are, by its size: the size itself and any inline characters.
/// The last is for all longer strings, and keeps nothing. A size is masked with itself, so it cannot grow meanwhile.
alignas(kCacheLine) constexpr auto kKeptBytes = [] {
  std::array<std::array<uint8_t, sizeof(ViewSlot)>, ViewSlot::kInline + 2> masks{};
  for (uint8_t size = 0; size <= ViewSlot::kInline; ++size) {
    masks[size][0] = size;
    std::fill_n(masks[size].begin() + sizeof(int32_t), size, 0xff);
  }
  return masks;
}();

/// One of the four words of a view.
uint64_t wordOf(const uint8_t* views, int64_t row, int64_t word) {
  return readOnce(uint64_t{load<uint32_t>(views, (row * 4) + word)});
}

WideSlot keptOf(const uint8_t* views, int64_t row, uint64_t size) {
  return load<WideSlot>(views, row) &
         load<WideSlot>(kKeptBytes[std::min<uint64_t>(size, ViewSlot::kInline + 1)].data());
}

/// All ones, unless the row is null.
template <bool HasNulls>
uint32_t validMask(const uint8_t* validity, int64_t bit) {
  return HasNulls ? -static_cast<uint32_t>(bitAt(validity, bit)) : UINT32_MAX;
}

/// For a piece that has no characters outside its views.
template <bool HasNulls, typename Rows>
void copyInlineViews(const Column& column, Rows rows, const Sink& sink) {
  vectorized([&sink, rows, views = column.slots.data(), validity = column.validity.data(), bit = column.bitOffset] {
    fillSlots(sink.slots + (sink.row * sizeof(ViewSlot)), rows.count, sink.isCold,
              slotsAhead(views, sizeof(ViewSlot), rows), [=](int64_t i) {
                const int64_t row = rows[i];
                return keptOf(views, row, wordOf(views, row, 0)) & validMask<HasNulls>(validity, bit + row);
              });
  });
}

/// Short and long strings come in any order, so a branch between them would be mispredicted. Both take the same steps,
/// in which a short one copies zero characters from a dummy buffer.
template <bool HasNulls, typename Rows>
void copyViews(const Column& column, Rows rows, Sink& sink) {
  static constexpr std::array<uint8_t, kCacheLine> kZeros{};
  static constexpr Bytes kDummy(kZeros);
  if constexpr (std::is_same_v<Rows, Picks>) prefetchStrings(column, rows);
  withCharacterWriter(column, sink, [&, rows](auto& writer) {
    const uint8_t* views = column.slots.data();
    const uint8_t* validity = column.validity.data();
    const int64_t bit = column.bitOffset;
    const auto buffers = reinterpret_cast<uintptr_t>(column.data.empty() ? &kDummy : column.data.data());
    const uint64_t last = std::max<size_t>(column.data.size(), 1) - 1;
    auto filled = static_cast<uint32_t>(sink.filled);
    fillSlots(sink.slots + (sink.row * sizeof(ViewSlot)), rows.count, sink.isCold, nullptr, [&](int64_t i) {
      const int64_t row = rows[i];
      const uint32_t valid = validMask<HasNulls>(validity, bit + row);
      const uint64_t size = wordOf(views, row, 0) & (HasNulls ? valid : UINT64_MAX);
      const uint64_t isLong = -static_cast<uint64_t>(size > ViewSlot::kInline);
      const uintptr_t buffer = buffers + (std::min(wordOf(views, row, 2), last) * sizeof(Bytes));
      const Bytes source =
          *std::bit_cast<const Bytes*>((buffer & isLong) | (std::bit_cast<uintptr_t>(&kDummy) & ~isLong));
      const int64_t offset = wordOf(views, row, 3) & isLong;
      const int64_t outside = size & isLong;
      writer.add(source, offset, outside);
      const WideSlot place{static_cast<uint32_t>(outside), load<uint32_t>(source.data() + offset), 0,
                           static_cast<uint32_t>(filled & isLong)};
      filled += outside;
      // The size of a null is 0, which keeps nothing.
      return keptOf(views, row, size) | place;
    });
    sink.filled = filled;
  });
}

template <typename Rows>
void makeViews(const Column& column, Rows rows, Sink& sink) {
  for (int64_t i = 0; i < rows.count; ++i) {
    const Bytes value = column.bytes(rows[i]);
    const auto size = static_cast<int32_t>(value.size());
    const int64_t row = sink.row + i;
    if (value.size() <= ViewSlot::kInline) {
      store(sink.slots, row, ViewSlot{size, 0, 0, 0});
      copyBytes(sink.slots + (row * sizeof(ViewSlot)) + sizeof(size), value.data(), size);
    } else {
      store(sink.slots, row, ViewSlot{size, load<uint32_t>(value.data()), 0, static_cast<int32_t>(sink.filled)});
      appendData(column, value, sink);
    }
  }
}

}  // namespace

template <typename Rows>
void appendWithOffsets(const Layout& target, const Column& column, Rows rows, Sink& sink) {
  withOffsetType(target, [&]<typename To>(To) {
    if (column.kind() == Kind::View) {
      for (int64_t i = 0; i < rows.count; ++i) {
        appendData(column, column.bytes(rows[i]), sink);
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

template <typename Rows>
void appendViews(const Column& column, Rows rows, Sink& sink) {
  const bool hasNulls = !column.validity.empty();
  if (column.kind() != Kind::View) {
    makeViews(column, rows, sink);
  } else if (sink.dataSize == 0) {
    (hasNulls ? copyInlineViews<true, Rows> : copyInlineViews<false, Rows>)(column, rows, sink);
  } else {
    (hasNulls ? copyViews<true, Rows> : copyViews<false, Rows>)(column, rows, sink);
  }
}

template void appendWithOffsets(const Layout&, const Column&, Range, Sink&);
template void appendWithOffsets(const Layout&, const Column&, Picks, Sink&);
template void appendViews(const Column&, Range, Sink&);
template void appendViews(const Column&, Picks, Sink&);

}  // namespace gx
