#include "partition/cuda/merge.hpp"

#include <algorithm>
#include <numeric>

#include "common/trace.hpp"
#include "partition/cuda/compare.hpp"
#include "rows/cuda/validate.hpp"
#include "rows/flaw.hpp"
#include "rows/validate.hpp"

namespace gx {
namespace {

/// A job's inputs, described to the device.
struct Described {
  Described(Batch& batch, Job& job, const DeviceJob& onDevice) {
    for (const BufferRef& block : onDevice.blocks) batch.read(block);
    for (Input& input : job.inputs) {
      validateSizes(input.table, input.rows);
      batch.describe(input.table);
      tables.push_back(&input.table);
      ranges.push_back(input.rows);
    }
    rows.tables = {Survey::unordered(batch, *job.layout, ranges), batch.described(tables)};
    rows.keys = {batch.upload(job.order), job.order.size()};
    for (const SortKey& key : job.order) rows.height = std::max(rows.height, job.layout->children[key.column].height);
  }

  std::vector<Column*> tables;
  std::vector<Range> ranges;
  kernels::KeyedRows rows;
};

const Layout* nodeAt(const Layout& layout, size_t index) {
  for (const Layout& child : layout.children) {
    if (index >= child.index && index < child.index + child.nodeCount) return nodeAt(child, index);
  }
  return &layout;
}

}  // namespace

bool validateSorted(Job& job, const DeviceJob& onDevice) {
  const TraceRange range("check order");
  Batch batch(*onDevice.device, *job.layout, 1);
  const Described inputs(batch, job, onDevice);
  validateOnDevice(batch, *job.layout, inputs.tables, inputs.ranges);
  const std::span found = batch.download(kernels::findDisorder(batch, inputs.rows), 1);
  if (const Status status = batch.fetchTotals(); status.problem != Problem::None)
    refuse(*nodeAt(*job.layout, status.node), static_cast<Flaw>(status.value));
  return found[0] == 0;
}

MergeCut cutMerge(Job& job, const DeviceJob& onDevice, int64_t targetRows) {
  const TraceRange range("cut for merge");
  Batch batch(*onDevice.device, *job.layout, 1);
  const Described inputs(batch, job, onDevice);
  const size_t tables = job.inputs.size();
  // All the rounds that could be needed are tried at once, since each would otherwise cost a wait.
  const int64_t firstReach = std::max<int64_t>(targetRows / std::ssize(job.inputs), 1);
  int64_t rounds = 1;
  while ((firstReach << rounds) < targetRows) ++rounds;
  std::span cuts = batch.download(kernels::tryCuts(batch, inputs.rows, firstReach, rounds), rounds * (tables + 1));
  batch.wait();
  for (int64_t reach = firstReach;; reach *= 2, cuts = cuts.subspan(tables + 1)) {
    const std::span counts = cuts.first(tables);
    const auto last = static_cast<size_t>(cuts[tables]);
    if (std::reduce(counts.begin(), counts.end()) * 2 >= targetRows || reach >= inputs.ranges[last].count)
      return {{counts.begin(), counts.end()}, last};
  }
}

}  // namespace gx
