#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "common/parallel.hpp"
#include "partition/block_sort.hpp"
#include "partition/partition.hpp"
#include "partition/sort.hpp"
#include "partition/ties.hpp"
#include "rows/conformer.hpp"
#include "rows/narrower.hpp"
#include "rows/packer.hpp"
#include "rows/validate.hpp"

namespace gx {
namespace {

/// Places rows a block at a time, and hands the packer a selection for each partition in each block.
class Scatter {
 public:
  Scatter(const Job& job, Packer& packer, Pool& pool) : job_(job), packer_(packer) {
    // One column of a block should fit in cache, yet leave each partition a selection worth a call.
    const int64_t blockRows = std::clamp<int64_t>(int64_t{job.placement.partitions} * 160, 4096, BlockSort::kMaxRows);
    int64_t placed = 0;
    for (const Input& input : job.inputs) {
      for (int64_t done = 0; done < input.rows.count; done += blockRows) {
        const Range rows{input.rows[done], std::min(blockRows, input.rows.count - done)};
        blocks_.push_back({&input.table, rows, std::exchange(placed, placed + rows.count), {}, {}});
      }
    }
    if (job.isScattered()) packer.expect(std::min<size_t>(placed, blocks_.size() * job.placement.partitions));
    picks_ = pool.allocate((placed + (blocks_.size() * BlockSort::kOverrun)) * sizeof(uint16_t));
    if (!job.placement.ties.empty()) ties_.emplace(job.placement);
  }

  void run() {
    std::vector<Worker> workers(job_.threads, Worker{{}, BlockSort(job_.placement.partitions)});
    const bool isAlone = workers.size() == 1;
    inParallel(workers.size(), blocks_.size(), [&](size_t block, size_t worker) {
      sort(block, workers[worker]);
      if (isAlone) addSelections(block);
    });
    for (size_t block = 0; !isAlone && block < blocks_.size(); ++block) addSelections(block);
  }

 private:
  struct Block {
    const Column* table;
    Range rows;
    int64_t rowsBefore;
    std::vector<BlockSort::Share> shares;
    /// For each share, one for each layout node.
    std::vector<Extent> extents;
  };

  struct Worker {
    std::vector<uint16_t> ids;
    BlockSort sort;
  };

  [[nodiscard]] uint16_t* picksOf(size_t block) const {
    return reinterpret_cast<uint16_t*>(picks_->data()) + blocks_[block].rowsBefore + (block * BlockSort::kOverrun);
  }

  /// Calls `visit(partition, selection, extents)` for each share of a block.
  template <typename Visit>
  void forEachSelection(size_t index, const Visit& visit) {
    Block& block = blocks_[index];
    const uint16_t* picks = picksOf(index);
    std::span extents(block.extents);
    for (const auto [partition, rows] : block.shares) {
      visit(partition, Selection{block.table, {block.rows.first, rows, picks}}, extents.first(job_.layout->nodeCount));
      picks += rows;
      extents = extents.subspan(job_.layout->nodeCount);
    }
  }

  void sort(size_t index, Worker& worker) {
    Block& block = blocks_[index];
    worker.ids.resize(block.rows.count);
    place(job_.placement, *block.table, block.rows, block.rowsBefore, worker.ids.data());
    if (ties_) ties_->apply(*block.table, block.rows, block.rowsBefore, worker.ids.data());
    if (!job_.isScattered()) return;
    const auto shares = worker.sort.sort(worker.ids, picksOf(index));
    block.shares.assign(shares.begin(), shares.end());
    block.extents.resize(shares.size() * job_.layout->nodeCount);
    for (size_t field = 0; field < job_.layout->children.size(); ++field) measureField(index, field);
    forEachSelection(index, [](uint32_t, const Selection& selection, std::span<Extent> extents) {
      extents[0].length = selection.rows.count;
    });
  }

  /// One column at a time, so that its slots stay in the cache from one selection to the next.
  void measureField(size_t index, size_t field) {
    const Layout& layout = job_.layout->children[field];
    const Column& column = blocks_[index].table->children[field];
    // Reading the slots in order also brings them into the cache.
    if (column.isUnchecked) validate(column, blocks_[index].rows);
    forEachSelection(index, [&](uint32_t, const Selection& selection, std::span<Extent> extents) {
      measure(layout, column, selection.rows, extents.data());
    });
  }

  void addSelections(size_t index) {
    forEachSelection(index, [this](uint32_t partition, const Selection& selection, std::span<Extent> extents) {
      packer_.add(partition, selection, extents);
    });
    packer_.endBlock(blocks_[index].rows);
    blocks_[index].extents = std::vector<Extent>();
  }

  const Job& job_;
  Packer& packer_;
  std::vector<Block> blocks_;
  std::optional<TieBreaker> ties_;
  BufferRef picks_;
};

/// Starting threads for each of many small inputs would cost more than it saved.
size_t threadsFor(const Job& job, const Input& input) {
  return input.rows.count >= BlockSort::kMaxRows ? job.threads : 1;
}

/// Whether no character of a field is read before Scatter has measured its block. A key is, and so is a string that is
/// weighed for another layout.
bool isFirstReadByBlock(const Job& job, const Input& input, size_t field) {
  const auto isKey = [field](const SortKey& key) { return std::cmp_equal(key.column, field); };
  return job.isScattered() && std::ranges::none_of(job.placement.keys, isKey) &&
         input.table.children[field].kind() == job.layout->children[field].kind;
}

Selection allRowsOf(const Input& input) { return {&input.table, {input.rows.first, input.rows.count}}; }

std::vector<RowRef> pickedRows(const Job& job) {
  const Range rows = job.inputs.at(0).rows;
  std::vector<RowRef> picked;
  for (const uint32_t pick : job.picks) {
    if (pick >= rows.count) throw Error("INTERNAL", "a picked row is not in the table");
    picked.push_back({0, static_cast<uint32_t>(rows[pick])});
  }
  return picked;
}

}  // namespace

Outcome partitionAndPack(Job& job, Pool& pool) {
  checkPlacement(job.placement, *job.layout);
  Conformer conformer;
  Narrower narrower;
  std::vector<Column*> tables;
  for (Input& input : job.inputs) {
    conformer.conform(*job.layout, input.table);
    tables.push_back(&input.table);
  }
  if (job.dictionaries == DictionaryMode::Trim) narrower.narrow(*job.layout, tables);
  for (Input& input : job.inputs) {
    // A uniform size is counted from the start of a block, which for a gather may lie outside the rows.
    if (job.order.empty() && job.picks.empty()) {
      validateAndSurvey(input.table, input.rows, threadsFor(job, input),
                        [&](size_t field) { return isFirstReadByBlock(job, input, field); });
    } else {
      validate(input.table, input.rows);
    }
  }
  const Target target(*job.layout, tables, job.dictionaries);
  if (!job.picks.empty()) return {gatherRows(target, tables, pickedRows(job), job.pieceBytes, pool, 1)};
  if (!job.order.empty()) {
    Scratch scratch;
    const std::span rows = sortRows(job.inputs, job.order, job.threads, scratch);
    return {gatherRows(target, tables, rows, job.pieceBytes, pool, job.threads)};
  }
  Packer packer(target, job.isScattered() ? job.placement.partitions : 1, job.pieceBytes);

  Outcome outcome;
  if (!job.inputs.empty()) {
    Input& last = job.inputs.back();
    while (job.budgetBytes != Job::kUnlimited && last.rows.count > 1 &&
           packer.weigh(allRowsOf(last)) > job.budgetBytes) {
      last.rows.count = (last.rows.count + 1) / 2;
      for (const Column& column : last.table.children) {
        if (column.isUnchecked) validate(column, {last.rows.end() - 1, 1});
      }
    }
    outcome.rowsTaken = last.rows.count;
  }

  std::optional<Scatter> scatter;
  if (job.isScattered() || job.placement.rule == Rule::ByColumn) scatter.emplace(job, packer, pool).run();
  if (!job.isScattered()) {
    for (const Input& input : job.inputs) packer.add(0, allRowsOf(input));
  }
  outcome.pieces = packer.finish(pool, job.keepEmpty, job.threads, job.arrangement);
  return outcome;
}

}  // namespace gx
