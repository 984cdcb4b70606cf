#include "rows/packer.hpp"

#include <algorithm>
#include <utility>

#include "common/parallel.hpp"
#include "rows/copy.hpp"
#include "rows/prefetch.hpp"
#include "rows/sinks.hpp"

namespace gx {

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
    const auto [first, count, at, ahead] = selection.rows;
    // In proportion to the fewest equal parts that fit.
    const int64_t parts = std::min(((bytes - 1) / std::max<int64_t>(pieceBytes_, 1)) + 1, count);
    const int64_t head = std::max<int64_t>(count * (parts / 2) / parts, 1);
    add(partition, {selection.input, {first, head, at}});
    add(partition,
        {selection.input, at == nullptr ? Picks{first + head, count - head} : Picks{first, count - head, at + head}});
    return;
  }
  const size_t last = lastPiece_[partition];
  if (last == 0 || target_.estimateBytes(pieces_[last - 1].extents()) > pieceBytes_ - bytes) startPiece(partition);
  const size_t piece = lastPiece_[partition] - 1;
  pieces_[piece].reserve(selection, extents);
  steps_.push_back({selection, piece});
}

void Packer::endBlock(Range picked) {
  const size_t first = blocks_.empty() ? 0 : blocks_.back().firstStep + blocks_.back().steps;
  if (first < steps_.size()) blocks_.push_back({steps_[first].selection.input, picked, first, steps_.size() - first});
}

void Packer::startPiece(uint32_t partition) {
  pieces_.emplace_back(target_, partition, scratch_);
  lastPiece_[partition] = pieces_.size();
}

void Packer::copyField(size_t field, size_t group, size_t groups) {
  const Layout& layout = target_.layout().children[field];
  for (size_t index = 0; index < blocks_.size(); ++index) {
    const Block& block = blocks_[index];
    const bool isFollowed = index + 1 < blocks_.size() && blocks_[index + 1].input == block.input;
    const Range next = isFollowed ? blocks_[index + 1].picked : Range{};
    if (index == 0 || blocks_[index - 1].input != block.input) prefetch(block.input->children[field], block.picked);
    int64_t ahead = next.first;
    for (const Step& step : std::span(steps_).subspan(block.firstStep, block.steps)) {
      Selection selection = step.selection;
      const int64_t first = std::exchange(ahead, ahead + selection.rows.count);
      selection.rows.ahead = ahead <= next.end() ? first : 0;
      if (groups > 1 && step.piece % groups != group) continue;
      selection.withRows(
          [&](auto rows) { append(layout, selection.input->children[field], rows, pieces_[step.piece].sinks()); });
    }
  }
}

/// A column of a piece is written in order, by one thread. So the work is divided by column, and then by piece.
void Packer::copy(size_t threads) {
  const size_t fields = target_.layout().children.size();
  if (fields == 0 || pieces_.empty()) return;
  const size_t groups = std::min((threads + fields - 1) / fields, pieces_.size());
  inParallel(threads, fields * groups, [&](size_t task, size_t) {
    copyField(task / groups, task % groups, groups);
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
  arrangement.allocate(tables, pool);
  int64_t bytes = 0;
  for (const Packed* table : tables) bytes += table->size;
  for (Piece& piece : pieces_) piece.open(!keepsInCache_ && bytes >= static_cast<int64_t>(kColdBytes));

  endBlock();
  copy(threads);

  std::vector<Packed> packed;
  packed.reserve(order.size());
  for (const auto& [rank, piece] : order) packed.push_back(piece->finish());
  finishStreaming();
  return packed;
}

}  // namespace gx
