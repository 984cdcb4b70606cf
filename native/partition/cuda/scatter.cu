#include "cuda/radix.cuh"

#include <bit>

#include "partition/cuda/scatter.hpp"

namespace gx::kernels {

struct Sorted {
  const uint32_t* order;
  const uint16_t* ids;
};

Sorted sortBy(Batch& batch, const Digits<uint16_t>& digits, const uint32_t* before, bool withIds) {
  auto* order = batch.scratch<uint32_t>(digits.count.capacity);
  auto* ids = withIds ? batch.scratch<uint16_t>(digits.count.capacity) : nullptr;
  const uint16_t* keys = digits.keys;
  pass(batch, digits, [=] __device__(Tile& tile) {
    moveArray(tile, before, order);
    if (withIds) moveArray(tile, keys, ids);
  });
  return {order, ids};
}

Digits<uint16_t> sortRows(Batch& batch, const uint16_t* ids, Level& rows, bool needed) {
  constexpr int kBits = Digits<uint16_t>::kMaxBits;
  const int bits = std::bit_width<uint64_t>(rows.segments - 1);
  const Digits<uint16_t> low = countDigits(batch, rows.count, ids, 0, std::min(bits, int{kBits}));
  int64_t* bounds = rows.bounds;
  if (rows.segments <= kOnePassPartitions) {
    forEach(batch, batch.count(rows.segments + 1),
            [=] __device__(int64_t id) { bounds[id] = low.positions[id * low.tiles]; });
    if (needed) rows.order = sortBy(batch, low, nullptr, false).order;
    return low;
  }

  const Sorted half = sortBy(batch, low, nullptr, true);
  const Sorted sorted = sortBy(batch, countDigits(batch, rows.count, half.ids, kBits, bits - kBits), half.order, true);
  const int64_t count = rows.count.capacity;
  forEach(batch, batch.count(rows.segments + 1), [=] __device__(int64_t id) {
    bounds[id] = lastAtMost(-1, count, id - 1, [=](int64_t i) { return sorted.ids[i]; }) + 1;
  });
  rows.order = sorted.order;
  return low;
}

/// The usual case of one input is compiled apart, as the search for a row's source costs registers.
template <bool OneSource>
struct MoveColumns {
  Level rows;
  Array<Scattered> columns;

  __device__ void operator()(Tile& tile) const {
    for (size_t i = 0; i < columns.size(); ++i) {
      switch (columns[i].width) {
        case 1: move<uint8_t>(tile, columns[i]); break;
        case 2: move<uint16_t>(tile, columns[i]); break;
        case 4: move<uint32_t>(tile, columns[i]); break;
        case 8: move<uint64_t>(tile, columns[i]); break;
        default: move<uint4>(tile, columns[i]);
      }
    }
  }

  template <typename T>
  __device__ void move(Tile& tile, const Scattered& column) const {
    const auto arrayOf = [&](unsigned id) { return id < rows.segments ? column.arrays[id] : 0; };
    if constexpr (OneSource) {
      const auto slots = reinterpret_cast<uintptr_t>(column.columns[0]->slots.data());
      const T* values = inGlobalMemory<const T>(slots) + rows.sources[0].firstRow;
      tile.move<T>([=](int64_t number) { return values[number]; }, arrayOf);
    } else {
      const auto valueOf = [&](int64_t number) {
        const Level::Origin origin = rows.originOf(number);
        return load<T>(column.columns[origin.source]->slots.data(), origin.row);
      };
      if constexpr (sizeof(T) < sizeof(uint4)) {
        tile.move<T>(valueOf, arrayOf);
      } else {
        tile.moveSingly<T>(valueOf, arrayOf);
      }
    }
  }
};

void scatter(Batch& batch, const Digits<uint16_t>& digits, const Level& rows, Array<Scattered> columns) {
  Level unsorted = rows;
  unsorted.order = nullptr;
  if (rows.sources.size() == 1) {
    pass(batch, digits, MoveColumns<true>{unsorted, columns});
  } else {
    pass(batch, digits, MoveColumns<false>{unsorted, columns});
  }
}

}  // namespace gx::kernels
