#include "cuda/loops.cuh"

#include "rows/cuda/measure.hpp"

namespace gx::kernels {
namespace {

__device__ bool isKept(const uint32_t* bits, int64_t position) {
  return bits == nullptr || ((bits[position / kLanes] >> (position % kLanes)) & 1) != 0;
}

__device__ Range childRowsOf(FlatCell parent, int child) {
  if (parent.column->kind() != Kind::DenseUnion) return parent.column->elements({parent.row, 1});
  return {parent.column->variantRow(parent.row), parent.column->variant(parent.row) == child ? 1 : 0};
}

}  // namespace

/// The rest of the last word is zero.
__device__ inline void run(const BitmapJob& job, Share share) {
  const int64_t items = job.cells.level.count.get();
  const unsigned lane = threadIdx.x % kLanes;
  const auto isSet = [&](int64_t i) {
    const FlatCell cell = job.cells[i];
    return job.isOfBooleans ? cell.column->boolean(cell.row) : isKept(job.parent, i) && !cell.isNull();
  };
  for (int64_t i = share.firstItem(); i - lane < items; i += share.itemStride()) {
    const unsigned word = __ballot_sync(kAllLanes, i < items && isSet(i));
    if (lane == 0) job.words[i / kLanes] = word;
  }
}

__device__ inline void run(const SumJob& job, Share share) {
  scanTile(job.scan, share.block, [&](int64_t i) -> int64_t {
    if (job.of == SumJob::Of::SetBits) return i * kLanes < job.cells.level.count.get() ? __popc(job.bits[i]) : 0;
    if (!isKept(job.bits, i)) return 0;
    const FlatCell cell = job.cells[i];
    if (job.of == SumJob::Of::ChildRows) return childRowsOf(cell, job.parameter).count;
    const auto size = static_cast<int64_t>(cell.column->bytes(cell.row).size());
    return size > job.parameter ? size : 0;
  });
}

__device__ inline void run(const TotalsJob& job, Share share) {
  const int64_t segment = share.firstItem();
  if (segment > job.level.segments || job.level.count.status->problem != Problem::None) return;
  const int64_t bound = job.level.bounds[segment];
  if (job.bits == nullptr) {
    job.totals[segment] = job.sums[bound];
    return;
  }
  const int64_t word = bound / kLanes;
  const int64_t more = bound % kLanes;
  job.totals[segment] = job.sums[word] + (more == 0 ? 0 : __popc(job.bits[word] << (kLanes - more)));
}

const uint32_t* Measurer::add(BitmapJob job) {
  job.words = batch_.scratch<uint32_t>(dividedUp(job.cells.level.count.capacity, kLanes));
  return bitmaps_.emplace_back(job).words;
}

Prefix Measurer::add(SumJob job, Count count) {
  job.scan = prepareScan(batch_, count);
  return sums_.emplace_back(job).scan.prefix;
}

int64_t* Measurer::add(TotalsJob job) {
  job.totals = batch_.reserveTotals(job.level.segments);
  return totals_.emplace_back(job).totals;
}

void Measurer::flush() {
  queueAll(batch_, bitmaps_,
           [this](const BitmapJob& job) { return blocksFor(batch_, job.cells.level.count.capacity); });
  queueAll(batch_, sums_, [](const SumJob& job) { return job.scan.tiles(); });
  queueAll(batch_, totals_, [](const TotalsJob& job) { return dividedUp(job.level.segments + 1, kThreads); });
}

const uint32_t* Measurer::gatherValidity(const Cells& cells, const uint32_t* parent) {
  if (parent != nullptr && std::ranges::find(bitmaps_, parent, &BitmapJob::words) != bitmaps_.end()) flush();
  return add(BitmapJob{cells, false, parent, nullptr});
}

const uint32_t* Measurer::gatherBooleans(const Cells& cells) { return add(BitmapJob{cells, true, nullptr, nullptr}); }

const int64_t* Measurer::countBits(const Level& level, const uint32_t* bits) {
  const Count words = batch_.count(dividedUp(level.count.capacity, kLanes));
  return add(TotalsJob{level, add(SumJob{SumJob::Of::SetBits, {level}, bits, 0, {}}, words), bits, nullptr});
}

Prefix Measurer::sumBytes(const Cells& cells, int inlined, const uint32_t* kept) {
  return add(SumJob{SumJob::Of::Bytes, cells, kept, inlined, {}}, cells.level.count);
}

Prefix Measurer::sumChildRows(const Cells& cells, int child, const uint32_t* kept) {
  return add(SumJob{SumJob::Of::ChildRows, cells, kept, child, {}}, cells.level.count);
}

int64_t* Measurer::totalsOf(const Level& level, Prefix sums) { return add(TotalsJob{level, sums, nullptr, nullptr}); }

Level Measurer::expand(const Cells& parents, int child, Prefix childRows, Array<Source> sources, int64_t capacity,
                       size_t node) {
  const int64_t segments = parents.level.segments;
  int64_t* bounds = totalsOf(parents.level, childRows);
  flush();
  const Count count{parents.level.count.status, capacity, bounds + segments};
  forEach(batch_, batch_.count(1), [=] __device__(int64_t) {
    if (*count.exact > capacity) report(count.status, Problem::Overflow, node, *count.exact);
  });

  auto* order = batch_.scratch<uint32_t>(capacity);
  forEach(batch_, count, [=] __device__(int64_t position) {
    const int64_t parent = lastAtMost(0, parents.level.count.get(), position, [=](int64_t i) { return childRows[i]; });
    const Level::Origin origin = parents.level.originOf(parent);
    const Range rows = childRowsOf({parents.columns[origin.source], origin.row}, child);
    order[position] = static_cast<uint32_t>(sources[origin.source].firstNumber + rows[position - childRows[parent]]);
  });
  return {count, order, sources, segments, bounds};
}

}  // namespace gx::kernels
