#include "rows/packer.hpp"

#include <algorithm>
#include <utility>

#include "common/parallel.hpp"
#include "rows/copy.hpp"

namespace gx {
namespace {

/// `rows` may lie beyond the column, and have not been validated.
void prefetch(const Column& column, Range rows) {
  constexpr int64_t kCacheLine = 64;
  const int64_t width = column.layout->width;
  const int64_t end = std::min(rows.end() * width, static_cast<int64_t>(column.slots.size()));
  for (int64_t at = rows.first * width; at < end; at += kCacheLine) __builtin_prefetch(&column.slots[at], 0, 2);
}

}  // namespace

Packer::Packer(const Target& target, uint32_t partitions, int64_t pieceBytes)
    : target_(target), pieceBytes_(pieceBytes), lastPiece_(partitions), weighed_(target.nodes.size()) {}

void Packer::expect(size_t selections) {
  steps_.reserve(selections);
  pieces_.reserve(std::min(selections, lastPiece_.size()));
}

int64_t Packer::weigh(const Selection& selection) {
  std::ranges::fill(weighed_, Extent{});
  selection.withRows([&](auto rows) { measure(target_.layout(), *selection.input, rows, weighed_.data()); });
  return target_.estimateBytes(weighed_);
}

void Packer::add(uint32_t partition, const Selection& selection) {
  weigh(selection);
  add(partition, selection, weighed_);
}

void Packer::add(uint32_t partition, const Selection& selection, std::span<const Extent> extents) {
  if (selection.rows.count == 0) return;
  const int64_t bytes = target_.estimateBytes(extents);
  if (bytes > pieceBytes_ && selection.rows.count > 1) {
    const auto [first, count, at] = selection.rows;
    const int64_t half = count / 2;
    add(partition, {selection.input, {first, half, at}});
    add(partition,
        {selection.input, at == nullptr ? Picks{first + half, count - half} : Picks{first, count - half, at + half}});
    return;
  }
  const size_t last = lastPiece_[partition];
  if (last == 0 || target_.estimateBytes(pieces_[last - 1].extents()) > pieceBytes_ - bytes) startPiece(partition);
  const size_t piece = lastPiece_[partition] - 1;
  pieces_[piece].reserve(selection, extents);
  steps_.push_back({selection, piece});
}

void Packer::endBlock() { blockEnds_.push_back(steps_.size()); }

void Packer::startPiece(uint32_t partition) {
  pieces_.emplace_back(target_, partition, scratch_);
  lastPiece_[partition] = pieces_.size();
}

void Packer::copyBlock(std::span<const Step> steps) {
  const std::vector<Layout>& fields = target_.layout().children;
  int64_t blockRows = 0;
  for (const Step& step : steps) blockRows += step.selection.rows.count;
  for (size_t field = 0; field < fields.size() && blockRows > 0; ++field) {
    // Picked rows are read out of order, which the processor cannot foresee. So while one column is copied, the next is
    // fetched in order, a share with each selection. After the last column comes the first of the next block.
    const size_t next = (field + 1) % fields.size();
    int64_t row = steps[0].selection.rows.first + (next == 0 ? blockRows : 0);
    for (const Step& step : steps) {
      const auto& [input, rows] = step.selection;
      if (rows.at != nullptr) prefetch(input->children[next], {row, rows.count});
      row += rows.count;
      step.selection.withRows([&, column = &input->children[field]](auto selection) {
        append(fields[field], *column, selection, pieces_[step.piece].sinks());
      });
    }
  }
}

/// A column of a piece is written in order, by one thread. So the work is divided by column, and then by piece.
void Packer::copyInParallel(size_t threads) {
  const std::vector<Layout>& fields = target_.layout().children;
  const size_t groups =
      std::min((2 * threads + fields.size() - 1) / std::max<size_t>(fields.size(), 1), pieces_.size());
  inParallel(threads, fields.size() * groups, [&](size_t task, size_t) {
    const size_t field = task / groups;
    for (const Step& step : steps_) {
      if (step.piece % groups != task % groups) continue;
      step.selection.withRows([&](auto selection) {
        append(fields[field], step.selection.input->children[field], selection, pieces_[step.piece].sinks());
      });
    }
    finishStreaming();
  });
}

std::vector<Packed> Packer::finish(Pool& pool, bool keepEmpty, size_t threads, const Arrangement& arrangement) {
  for (uint32_t partition = 0; keepEmpty && partition < lastPiece_.size(); ++partition) {
    if (lastPiece_[partition] == 0) startPiece(partition);
  }
  std::vector<std::pair<uint64_t, Piece*>> order;
  order.reserve(pieces_.size());
  for (Piece& piece : pieces_) order.emplace_back(arrangement.rankOf(piece.partition()), &piece);
  std::ranges::sort(order);
  std::vector<Packed*> tables;
  tables.reserve(order.size());
  for (const auto& [rank, piece] : order) tables.push_back(&piece->layOut());
  arrangement.allocate(tables, [&pool](size_t size) { return pool.allocate(size); });
  for (Piece& piece : pieces_) piece.open();

  endBlock();
  if (threads > 1) copyInParallel(threads);
  for (size_t block = 0, begin = 0; threads == 1 && block < blockEnds_.size(); begin = blockEnds_[block++]) {
    copyBlock(std::span(steps_).subspan(begin, blockEnds_[block] - begin));
  }

  std::vector<Packed> packed;
  packed.reserve(order.size());
  for (const auto& [rank, piece] : order) packed.push_back(piece->finish());
  finishStreaming();
  return packed;
}

}  // namespace gx
