#include "cuda/loops.cuh"

#include "rows/cuda/write.hpp"

namespace gx::kernels {

template <typename Body>
struct InStrips {
  const Strip* strips;
  int64_t count;
  Body body;

  __device__ void operator()(int64_t item) const {
    const Strip& strip = strips[lastAtMost(0, count, item, [this](int64_t i) { return strips[i].firstItem; })];
    body(strip, item - strip.firstItem);
  }
};

/// Calls `body(strip, i)` for every `unit` bytes of every strip. Each thread writes whole units, so none needs an
/// atomic.
template <typename Body>
void forEachUnit(Batch& batch, Strips strips, int64_t unit, Body body) {
  if (strips.empty()) return;
  const Work::Staged<Strip> staged = batch.stage<Strip>(strips.size());
  int64_t items = 0;
  for (size_t i = 0; i < strips.size(); ++i) {
    staged.host[i] = strips[i];
    staged.host[i].firstItem = items;
    items += dividedUp(strips[i].size, unit);
  }
  forEach(batch, batch.count(items), InStrips<Body>{staged.device, static_cast<int64_t>(strips.size()), body});
}

/// Up to 16 bytes, gathered in registers.
class Chunk {
 public:
  static constexpr int kSize = 16;

  [[nodiscard]] __device__ int room() const { return kSize - size_; }

  /// Adds the low `count` bytes of `word`, whose others must be zero.
  __device__ void add(uint64_t word, int count) {
    if (size_ < 8) low_ |= word << (size_ * 8);
    if (size_ > 0) high_ |= size_ < 8 ? word >> (64 - (size_ * 8)) : word << ((size_ - 8) * 8);
    size_ += count;
  }

  /// Reads aligned words where they lie within `readable`.
  __device__ void add(const uint8_t* from, int count, Bytes readable) {
    for (const uint8_t* end = from + count; from < end;) {
      const int skipped = static_cast<int>(reinterpret_cast<uintptr_t>(from) % 8);
      const bool isWhole = from - readable.data() >= skipped && readable.data() + readable.size() - from >= 8 - skipped;
      const int taken = isWhole ? std::min(8 - skipped, static_cast<int>(end - from)) : 1;
      const uint64_t word = isWhole ? load<uint64_t>(from - skipped) >> (skipped * 8) : *from;
      add(word & (~uint64_t{0} >> (64 - (taken * 8))), taken);
      from += taken;
    }
  }

  __device__ void storeAt(uint8_t* to, int64_t index) const {
    store(to, index,
          uint4{static_cast<unsigned>(low_), static_cast<unsigned>(low_ >> 32), static_cast<unsigned>(high_),
                static_cast<unsigned>(high_ >> 32)});
  }

 private:
  uint64_t low_ = 0;
  uint64_t high_ = 0;
  int size_ = 0;
};

__device__ inline void storeInteger(uint8_t* to, int64_t index, int64_t value, int64_t width) {
  switch (width) {
    case 1: return store(to, index, static_cast<uint8_t>(value));
    case 2: return store(to, index, static_cast<uint16_t>(value));
    case 4: return store(to, index, static_cast<uint32_t>(value));
    default: return store(to, index, value);
  }
}

void clearPadding(Batch& batch, std::span<const Padding> paddings) {
  constexpr int64_t kChunks = Buffer::kAlignment / Chunk::kSize;
  const Padding* onDevice = batch.upload(paddings);
  forEach(batch, batch.count(static_cast<int64_t>(paddings.size()) * kChunks), [=] __device__(int64_t i) {
    const Padding padding = onDevice[i / kChunks];
    if (i % kChunks * Chunk::kSize < padding.size) Chunk().storeAt(padding.end, -1 - (i % kChunks));
  });
}

void writeBits(Batch& batch, Strips strips, const uint32_t* bits) {
  forEachUnit(batch, strips, sizeof(uint32_t), [=] __device__(const Strip& strip, int64_t word) {
    const int64_t first = strip.rows[word * 32];
    const int64_t count = std::min<int64_t>(strip.rows.end() - first, 32);
    const uint64_t pair = bits[first / 32] | (uint64_t{bits[(first + count - 1) / 32]} << 32);
    store(strip.to, word, static_cast<uint32_t>((pair >> (first % 32)) & ((uint64_t{1} << count) - 1)));
  });
}

void writeBitsAsBytes(Batch& batch, Strips strips, const uint32_t* bits) {
  forEachUnit(batch, strips, 1, [=] __device__(const Strip& strip, int64_t i) {
    strip.to[i] = (bits[strip.rows[i] / 32] >> (strip.rows[i] % 32)) & 1;
  });
}

template <typename Unit>
void writeUnits(Batch& batch, Strips strips, const Cells& cells, int64_t width) {
  const int64_t unitsInRow = width / static_cast<int64_t>(sizeof(Unit));
  forEachUnit(batch, strips, sizeof(Unit), [=] __device__(const Strip& strip, int64_t i) {
    const int64_t row = unitsInRow == 1 ? i : i / unitsInRow;
    const FlatCell cell = cells[strip.rows[row]];
    store(strip.to, i, load<Unit>(cell.column->slots.data(), ((cell.row - row) * unitsInRow) + i));
  });
}

void writeFixed(Batch& batch, Strips strips, const Cells& cells, int64_t width, int64_t unit) {
  switch (unit) {
    case 1: return writeUnits<uint8_t>(batch, strips, cells, width);
    case 2: return writeUnits<uint16_t>(batch, strips, cells, width);
    case 4: return writeUnits<uint32_t>(batch, strips, cells, width);
    case 8: return writeUnits<uint64_t>(batch, strips, cells, width);
    default: return writeUnits<uint4>(batch, strips, cells, width);
  }
}

void writeOffsets(Batch& batch, Strips strips, Prefix sizes, int64_t width) {
  forEachUnit(batch, strips, width, [=] __device__(const Strip& strip, int64_t i) {
    storeInteger(strip.to, i, sizes[strip.rows[i]] - sizes[strip.rows.first], width);
  });
}

/// A thread fills 16 bytes of the result, so the work is even however the lengths vary.
void writeCharacters(Batch& batch, Strips strips, const Cells& cells, Prefix sizes) {
  forEachUnit(batch, strips, Chunk::kSize, [=] __device__(const Strip& strip, int64_t index) {
    const auto startOf = [=](int64_t position) { return sizes[position]; };
    const int64_t end = startOf(strip.rows.end());
    int64_t at = startOf(strip.rows.first) + (index * Chunk::kSize);
    Chunk chunk;
    for (int64_t position = strip.rows.first; at < end && chunk.room() > 0; ++position) {
      if (startOf(position + 1) <= at) position = lastAtMost(position, strip.rows.end(), at, startOf);
      const FlatCell cell = cells[position];
      const Bytes value = cell.column->bytes(cell.row);
      const int count = static_cast<int>(std::min<int64_t>(startOf(position + 1) - at, chunk.room()));
      chunk.add(value.data() + (at - startOf(position)), count,
                cell.column->kind() == Kind::Bytes ? cell.column->data[0] : value);
      at += count;
    }
    chunk.storeAt(strip.to, index);
  });
}

void writeViews(Batch& batch, Strips strips, const Cells& cells, Prefix sizes) {
  forEachUnit(batch, strips, sizeof(ViewSlot), [=] __device__(const Strip& strip, int64_t i) {
    const FlatCell cell = cells[strip.rows[i]];
    const Bytes value = cell.column->bytes(cell.row);
    const auto size = static_cast<int>(value.size());
    Chunk view;
    view.add(static_cast<uint32_t>(size), 4);
    view.add(value.data(), size <= ViewSlot::kInline ? size : 4, value);
    // The buffer's index, which is 0, and the offset in it.
    if (size > ViewSlot::kInline) view.add((sizes[strip.rows[i]] - sizes[strip.rows.first]) << 32, 8);
    view.storeAt(strip.to, i);
  });
}

void writeIndices(Batch& batch, Strips strips, const Cells& cells, const DeviceDictionary& dictionary, int64_t width) {
  forEachUnit(batch, strips, width, [=] __device__(const Strip& strip, int64_t i) {
    int64_t index = dictionary.codeAt(cells, strip.rows[i]);
    if (index >= 0 && strip.kept.count >= 0) {
      index = lastAtMost(0, strip.kept.count, index, [&](int64_t k) { return dictionary.keptCodes[strip.kept[k]]; });
    }
    storeInteger(strip.to, i, index < 0 ? 0 : index, width);
  });
}

void writeVariantOffsets(Batch& batch, Strips strips, const Cells& cells, const Prefix* childRows) {
  forEachUnit(batch, strips, sizeof(int32_t), [=] __device__(const Strip& strip, int64_t i) {
    const FlatCell cell = cells[strip.rows[i]];
    const Prefix rows = childRows[cell.column->variant(cell.row)];
    store(strip.to, i, static_cast<int32_t>(rows[strip.rows[i]] - rows[strip.rows.first]));
  });
}

}  // namespace gx::kernels
