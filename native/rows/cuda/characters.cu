#include "rows/cuda/chunk.cuh"
#include "rows/cuda/tasks.cuh"

#include "rows/cuda/write.hpp"

// A warp copies 32 neighbouring strings of the result together. Each lane reads its own into shared memory, where they
// lie end to end, and all then store those bytes 16 at a time. A long string is copied by the whole warp.
namespace gx::kernels {

constexpr int64_t kShortString = 64;
/// Rows with more bytes than this are given to several warps, which share their long strings.
constexpr int64_t kTaskBytes = int64_t{32} << 10;

struct Stages {
  alignas(Chunk::kSize) uint8_t of[kWarps][(kLanes * kShortString) + Chunk::kSize];
};

/// Which of the warps that have the same rows this one is.
struct Turn {
  int64_t index;
  int64_t count;
};

/// One lane's string. `readable` holds it, and may be read around it.
struct Copy {
  Bytes value;
  Bytes readable;
  uintptr_t to;
};

__device__ inline void copyAlone(const Copy& copy, uint8_t* to) {
  const auto size = static_cast<int>(copy.value.size());
  for (int done = 0; done < size; done += Chunk::kSize) {
    Chunk chunk;
    chunk.add(copy.value.data() + done, std::min(size - done, int{Chunk::kSize}), copy.readable);
    chunk.storeBytes(to + done);
  }
}

/// Fills the addresses from `begin` to `end` with the bytes at `from`. `storeChunk(to, from)` moves 16 of them, to an
/// aligned place. The bytes at the edges go one by one, since those beside them are another warp's.
template <typename StoreChunk>
__device__ void fillTogether(uintptr_t begin, uintptr_t end, const uint8_t* from, Turn turn,
                             const StoreChunk& storeChunk) {
  const uintptr_t lane = threadIdx.x % kLanes;
  const uintptr_t first = std::min(begin + (-begin % Chunk::kSize), end);
  const uintptr_t last = std::max(end - (end % Chunk::kSize), first);
  const bool isAtHead = lane < Chunk::kSize;
  const uintptr_t edge = isAtHead ? begin + lane : last + lane - Chunk::kSize;
  if (turn.index == 0 && edge < (isAtHead ? first : end)) *inGlobalMemory<uint8_t>(edge) = from[edge - begin];
  const uintptr_t stride = turn.count * kLanes * Chunk::kSize;
  for (uintptr_t at = first + (((turn.index * kLanes) + lane) * Chunk::kSize); at < last; at += stride)
    storeChunk(inGlobalMemory<uint8_t>(at), from + (at - begin));
}

__device__ inline void copyShort(const Copy& own) {
  const uintptr_t begin = __shfl_sync(kAllLanes, own.to, 0);
  const uintptr_t end = __shfl_sync(kAllLanes, own.to + own.value.size(), kLanes - 1);
  // Aligned as the result is.
  uint8_t* stage = sharedMemory<Stages>().of[threadIdx.x / kLanes] + (begin % Chunk::kSize);
  copyAlone(own, stage + (own.to - begin));
  __syncwarp();
  fillTogether(begin, end, stage, {0, 1}, [](uint8_t* to, const uint8_t* from) { store(to, 0, load<uint4>(from)); });
  // The next strings go to the same stage.
  __syncwarp();
}

__device__ inline void copyLong(const Copy& own, unsigned lane, Turn turn) {
  const uintptr_t from = __shfl_sync(kAllLanes, reinterpret_cast<uintptr_t>(own.value.data()), lane);
  const Bytes value(inGlobalMemory<const uint8_t>(from), __shfl_sync(kAllLanes, own.value.size(), lane));
  const uintptr_t begin = __shfl_sync(kAllLanes, own.to, lane);
  fillTogether(begin, begin + value.size(), value.data(), turn, [=](uint8_t* to, const uint8_t* at) {
    Chunk chunk;
    chunk.add(at, Chunk::kSize, value);
    chunk.storeAt(to, 0);
  });
}

__device__ inline void copyStrings(const Copy& own, Turn turn) {
  const bool isLong = own.value.size() > kShortString;
  unsigned longLanes = __ballot_sync(kAllLanes, isLong);
  if (longLanes == 0) {
    if (turn.index == 0) copyShort(own);
    return;
  }
  if (turn.index == 0 && !isLong) copyAlone(own, inGlobalMemory<uint8_t>(own.to));
  for (; longLanes != 0; longLanes &= longLanes - 1) copyLong(own, __popc((longLanes & -longLanes) - 1), turn);
}

struct WriteCharacters {
  __device__ void operator()(const Task& task) const {
    const Cells cells = task.writer.cells;
    const Prefix sizes = task.writer.sizes;
    const int64_t turns = task.count / dividedUp(task.rows.count, kTaskItems);
    const int64_t first = task.rows[task.index / turns * kTaskItems];
    const int64_t end = std::min(first + kTaskItems, task.rows.end());
    const uintptr_t origin = reinterpret_cast<uintptr_t>(task.strip.to) - sizes[task.rows.first];
    for (int64_t group = first; group < end; group += kLanes) {
      const int64_t position = std::min<int64_t>(group + (threadIdx.x % kLanes), end);
      const int64_t before = sizes[position];
      Copy own{{}, {}, origin + before};
      // The sums leave out views that are inline, and nulls that are to be emptied.
      if (position < end && sizes[position + 1] > before) {
        const FlatCell cell = cells[position];
        own.value = cell.column->bytes(cell.row);
        own.readable = cell.column->kind() == Kind::Bytes ? cell.column->data[0] : own.value;
      }
      copyStrings(own, {task.index % turns, turns});
    }
  }
};

int64_t tasksForCharacters(int64_t rows, int64_t bytes) {
  const int64_t parts = dividedUp(rows, kTaskItems);
  return parts * dividedUp(bytes, parts * kTaskBytes);
}

void writeCharacters(Batch& batch, const Writer* writers, const Strips& strips) {
  forEachTask(batch, writers, strips, WriteCharacters{});
}

}  // namespace gx::kernels
