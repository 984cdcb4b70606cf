#include "rows/append_strings.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/simd.hpp"
#include "rows/copy.hpp"
#include "rows/gather_slots.hpp"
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
  CharacterWriter(Stage& stage, const Sink& sink)
      : stage_(stage.data()), to_(sink.data + sink.filled), isCold_(sink.isCold) {}

  /// `readable` bytes at `from` may be read.
  void add(const uint8_t* from, int64_t size, int64_t readable) {
    if (size <= Short && readable >= Short && staged_ <= kFull) [[likely]] {
      std::memcpy(stage_ + staged_, from, Short);
      staged_ += size;
    } else if (size <= kFull - staged_) {
      copyBytes(stage_ + staged_, from, size);
      staged_ += size;
    } else {
      to_ = write(to_, {stage_, static_cast<size_t>(staged_)}, {from, static_cast<size_t>(size)}, isCold_);
      staged_ = 0;
    }
  }

  void finish() const { write(to_, {stage_, static_cast<size_t>(staged_)}, {}, isCold_); }

 private:
  [[gnu::noinline]] static uint8_t* write(uint8_t* to, Bytes staged, Bytes last, bool isCold) {
    for (const Bytes bytes : {staged, last}) {
      copyColumn(to, bytes.data(), std::ssize(bytes), isCold);
      to += bytes.size();
    }
    return to;
  }

  uint8_t* stage_;
  int64_t staged_ = 0;
  uint8_t* to_;
  bool isCold_;
};

/// Calls `use(writer)` with one whose fixed size suits the strings of `sink`.
template <typename Use>
void withCharacterWriter(const Sink& sink, const Use& use) {
  const auto withShort = [&]<int64_t Short>(std::integral_constant<int64_t, Short>) {
    vectorized([&] {
      alignas(kCacheLine) typename CharacterWriter<Short>::Stage stage;
      CharacterWriter<Short> writer(stage, sink);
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

template <typename To, typename From>
void gatherStrings(const Column& column, Picks rows, Sink& sink) {
  prefetchStrings(column, rows);
  withCharacterWriter(sink, [&](auto& writer) {
    const uint8_t* offsets = column.slots.data() + (rows.first * sizeof(From));
    const Bytes characters = column.data[0];
    const uint16_t* at = rows.at;
    int64_t filled = sink.filled;
    fillSlots(sink.slots + ((sink.row + 1) * sizeof(To)), rows.count, sink.isCold, nullptr, [&](int64_t i) {
      const int64_t first = load<From>(offsets, at[i]);
      const int64_t size = load<From>(offsets, at[i] + 1) - first;
      writer.add(characters.data() + first, size, std::ssize(characters) - first);
      return static_cast<To>(filled += size);
    });
    sink.filled = filled;
  });
}

/// For strings of one size, whose offsets need not be read.
template <typename To>
void gatherUniform(const Column& column, Picks rows, Sink& sink) {
  const int64_t size = column.uniformSize;
  const Bytes block = column.data[0].subspan(column.offset(rows.first));
  if (size <= 4) {
    gatherSlots(sink.data + sink.filled, block.data(), size, rows, false);
  } else {
    if (rows.ahead != 0) prefetchCharacters(column, {rows.ahead, rows.count});
    withCharacterWriter(sink, [=](auto& writer) {
      for (int64_t i = 0; i < rows.count; ++i) {
        const int64_t first = rows.at[i] * size;
        writer.add(block.data() + first, size, std::ssize(block) - first);
      }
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

void appendData(Bytes value, Sink& sink) {
  const auto size = static_cast<int64_t>(value.size());
  copyBytes(sink.data + sink.filled, value.data(), size);
  sink.filled += size;
}

/// Masks for the bytes of a view that are copied as they are, by its size: the size itself and any inline characters.
/// The last is for all longer strings.
alignas(kCacheLine) constexpr auto kKeptBytes = [] {
  std::array<std::array<uint8_t, sizeof(ViewSlot)>, ViewSlot::kInline + 2> masks{};
  for (size_t size = 0; size < masks.size(); ++size)
    std::fill_n(masks[size].begin(), sizeof(int32_t) + (size > ViewSlot::kInline ? 0 : size), 0xff);
  return masks;
}();

WideSlot keptOf(const uint8_t* views, int64_t row, uint32_t size) {
  return load<WideSlot>(views, row) &
         load<WideSlot>(kKeptBytes[std::min<uint32_t>(size, ViewSlot::kInline + 1)].data());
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
                return keptOf(views, row, load<uint32_t>(views, row * 4)) & validMask<HasNulls>(validity, bit + row);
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
  withCharacterWriter(sink, [&, rows](auto& writer) {
    const uint8_t* views = column.slots.data();
    const uint8_t* validity = column.validity.data();
    const int64_t bit = column.bitOffset;
    const auto buffers = reinterpret_cast<uintptr_t>(column.data.data());
    auto filled = static_cast<uint32_t>(sink.filled);
    fillSlots(sink.slots + (sink.row * sizeof(ViewSlot)), rows.count, sink.isCold, nullptr, [&](int64_t i) {
      const int64_t row = rows[i];
      const uint32_t valid = validMask<HasNulls>(validity, bit + row);
      const uint32_t size = load<uint32_t>(views, row * 4) & valid;
      const uint64_t isLong = -static_cast<uint64_t>(size > ViewSlot::kInline);
      const uintptr_t buffer = buffers + (load<uint32_t>(views, (row * 4) + 2) * sizeof(Bytes));
      const Bytes source =
          *std::bit_cast<const Bytes*>((buffer & isLong) | (std::bit_cast<uintptr_t>(&kDummy) & ~isLong));
      const int64_t offset = load<uint32_t>(views, (row * 4) + 3) & isLong;
      writer.add(source.data() + offset, size & isLong, std::ssize(source) - offset);
      const WideSlot place{0, load<uint32_t>(source.data() + offset), 0, static_cast<uint32_t>(filled & isLong)};
      filled += size & isLong;
      return (keptOf(views, row, size) & valid) | place;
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
    if (size <= ViewSlot::kInline) {
      store(sink.slots, row, ViewSlot{size, 0, 0, 0});
      copyBytes(sink.slots + (row * sizeof(ViewSlot)) + sizeof(size), value.data(), size);
    } else {
      store(sink.slots, row, ViewSlot{size, load<uint32_t>(value.data()), 0, static_cast<int32_t>(sink.filled)});
      appendData(value, sink);
    }
  }
}

}  // namespace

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
