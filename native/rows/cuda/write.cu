#include "rows/cuda/chunk.cuh"
#include "rows/cuda/tasks.cuh"

#include "rows/cuda/write.hpp"

namespace gx::kernels {

using Form = Writer::Form;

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

/// Each thread writes whole units, so none needs an atomic.
GX_SHARED int64_t unitsOf(const Writer& writer, int64_t rows) {
  switch (writer.form) {
    case Form::Bits: return dividedUp(rows, 32);
    case Form::Fixed: return rows * (writer.width / writer.unit);
    case Form::Offsets: return rows + 1;
    default: return rows;
  }
}

/// Calls `body(i)` for this lane's units of a task. A body keeps copies of what it needs from the writer, since the
/// compiler would read the original again after every store.
template <typename Body>
__device__ void forEachUnit(const Task& task, const Body& body) {
  const int64_t first = task.index * kTaskItems;
  const int64_t end = std::min(first + kTaskItems, unitsOf(task.writer, task.rows.count));
  for (int64_t i = first + (threadIdx.x % kLanes); i < end; i += kLanes) body(i);
}

__device__ inline void writeBits(const Task& task, uint8_t* to, Range rows) {
  forEachUnit(task, [=, bits = task.writer.bits](int64_t word) {
    const int64_t first = rows[word * 32];
    const int64_t count = std::min<int64_t>(rows.end() - first, 32);
    const uint64_t pair = bits[first / 32] | (uint64_t{bits[(first + count - 1) / 32]} << 32);
    store(to, word, static_cast<uint32_t>((pair >> (first % 32)) & ((uint64_t{1} << count) - 1)));
  });
}

__device__ inline void writeBitsAsBytes(const Task& task, uint8_t* to, Range rows) {
  forEachUnit(task, [=, bits = task.writer.bits](int64_t i) { to[i] = (bits[rows[i] / 32] >> (rows[i] % 32)) & 1; });
}

template <typename Unit>
__device__ void writeUnits(const Task& task, uint8_t* to, Range rows) {
  const int64_t unitsInRow = task.writer.width / static_cast<int64_t>(sizeof(Unit));
  forEachUnit(task, [=, cells = task.writer.cells](int64_t i) {
    const int64_t row = unitsInRow == 1 ? i : i / unitsInRow;
    const FlatCell cell = cells[rows[row]];
    const auto* slots = inGlobalMemory<const uint8_t>(reinterpret_cast<uintptr_t>(cell.column->slots.data()));
    store(to, i, load<Unit>(slots, ((cell.row - row) * unitsInRow) + i));
  });
}

__device__ inline void writeFixed(const Task& task, uint8_t* to, Range rows) {
  switch (task.writer.unit) {
    case 1: return writeUnits<uint8_t>(task, to, rows);
    case 2: return writeUnits<uint16_t>(task, to, rows);
    case 4: return writeUnits<uint32_t>(task, to, rows);
    case 8: return writeUnits<uint64_t>(task, to, rows);
    default: return writeUnits<uint4>(task, to, rows);
  }
}

__device__ inline void writeOffsets(const Task& task, uint8_t* to, Range rows) {
  const Prefix sizes = task.writer.sizes;
  forEachUnit(task, [=, before = sizes[rows.first], width = task.writer.width](int64_t i) {
    storeInteger(to, i, sizes[rows[i]] - before, width);
  });
}

__device__ inline void writeViews(const Task& task, uint8_t* to, Range rows) {
  forEachUnit(task, [=, cells = task.writer.cells, sizes = task.writer.sizes](int64_t i) {
    const FlatCell cell = cells[rows[i]];
    Bytes value = cell.column->bytes(cell.row);
    // A long value that was given no room lies under the null of a struct, and is left out.
    if (value.size() > ViewSlot::kInline && sizes[rows[i] + 1] == sizes[rows[i]]) value = {};
    const auto size = static_cast<int>(value.size());
    Chunk view;
    view.add(static_cast<uint32_t>(size), 4);
    view.add(value.data(), size <= ViewSlot::kInline ? size : 4, value);
    // The buffer's index, which is 0, and the offset in it.
    if (size > ViewSlot::kInline) view.add((sizes[rows[i]] - sizes[rows.first]) << 32, 8);
    view.storeAt(to, i);
  });
}

__device__ inline void writeIndices(const Task& task, uint8_t* to, Range rows) {
  const Writer& writer = task.writer;
  const int64_t* bounds = writer.valueBounds + task.strip.segment;
  const Range kept{bounds[0], bounds[1] - bounds[0]};
  forEachUnit(task, [&](int64_t i) {
    int64_t index = writer.dictionary.codeAt(writer.cells, rows[i]);
    if (index >= 0 && task.strip.isTrimmed != 0)
      index = lastAtMost(0, kept.count, index, [&](int64_t k) { return writer.dictionary.keptCodes[kept[k]]; });
    storeInteger(to, i, index < 0 ? 0 : index, writer.width);
  });
}

__device__ inline void writeVariantOffsets(const Task& task, uint8_t* to, Range rows) {
  forEachUnit(task, [=, cells = task.writer.cells, childRows = task.writer.childRows](int64_t i) {
    const FlatCell cell = cells[rows[i]];
    const Prefix sums = childRows[cell.column->variant(cell.row)];
    store(to, i, static_cast<int32_t>(sums[rows[i]] - sums[rows.first]));
  });
}

struct WriteSlots {
  __device__ void operator()(const Task& task) const {
    auto* to = inGlobalMemory<uint8_t>(reinterpret_cast<uintptr_t>(task.strip.to));
    switch (task.writer.form) {
      case Form::Bits: return writeBits(task, to, task.rows);
      case Form::BitsAsBytes: return writeBitsAsBytes(task, to, task.rows);
      case Form::Offsets: return writeOffsets(task, to, task.rows);
      case Form::Views: return writeViews(task, to, task.rows);
      case Form::Indices: return writeIndices(task, to, task.rows);
      case Form::VariantOffsets: return writeVariantOffsets(task, to, task.rows);
      default: return writeFixed(task, to, task.rows);
    }
  }
};

int64_t tasksForSlots(const Writer& writer, int64_t rows) { return dividedUp(unitsOf(writer, rows), kTaskItems); }

void writeSlots(Batch& batch, const Writer* writers, const Strips& strips) {
  forEachTask(batch, writers, strips, WriteSlots{});
}

}  // namespace gx::kernels
