#include "rows/gather.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "common/parallel.hpp"
#include "rows/packer.hpp"

// A selection picks among 65,536 neighbouring rows. So a block of the result is first collected window by window, and
// then put in order within itself. Both copies stay in the cache, which one that jumped between the tables would not.
namespace gx {
namespace {

constexpr int kWindowBits = 16;
constexpr size_t kWindowRows = size_t{1} << kWindowBits;

class Gather {
 public:
  Gather(const Target& target, std::span<Column* const> tables, int64_t pieceBytes, Pool& pool)
      : target_(target), pieceBytes_(pieceBytes), pool_(pool) {
    for (const Column* table : tables) {
      firstWindow_.push_back(windows_.size());
      for (int64_t first = 0; first < table->length; first += kWindowRows) windows_.push_back({table, {first}});
    }
  }

  /// Packs a block, in shorter pieces for as long as their dictionaries outgrow their indices.
  void addFitting(std::span<const RowRef> rows, std::vector<Packed>& pieces) const {
    for (size_t most = rows.size(); !rows.empty();) {
      const size_t count = std::min(most, rows.size());
      try {
        add(rows.first(count), pieces);
        rows = rows.subspan(count);
      } catch (const IndexOverflow&) {
        if (count == 1) throw;
        most = count / 2;
      }
    }
  }

 private:
  void add(std::span<const RowRef> rows, std::vector<Packed>& pieces) const {
    std::vector<uint16_t> places(rows.size());
    Packed collected = collect(rows, places);
    if (std::ranges::is_sorted(places) && static_cast<int64_t>(collected.block->size()) <= pieceBytes_) {
      pieces.push_back(std::move(collected));
      return;
    }
    Column table = unpack(target_.layout(), collected.header, {collected.block->data(), collected.block->size()});
    const Target target(target_.layout(), std::array{&table}, DictionaryMode::Trim);
    Packer packer(target, 1, pieceBytes_);
    packer.add(0, {&table, {0, table.length, places.data()}});
    std::ranges::move(packer.finish(pool_, false), std::back_inserter(pieces));
  }

  [[nodiscard]] size_t windowOf(RowRef ref) const { return firstWindow_[ref.table] + (ref.row >> kWindowBits); }

  /// Also notes where in the result each of `rows` is.
  Packed collect(std::span<const RowRef> rows, std::span<uint16_t> places) const {
    std::vector<uint32_t> next(windows_.size() + 1);
    for (const RowRef ref : rows) ++next[windowOf(ref) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    std::vector<uint16_t> picks(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      places[i] = static_cast<uint16_t>(next[windowOf(rows[i])]++);
      picks[places[i]] = static_cast<uint16_t>(rows[i].row);
    }

    Packer packer(target_, 1, std::numeric_limits<int64_t>::max());
    packer.keepInCache();
    for (size_t window = 0, start = 0; window < windows_.size(); start = next[window++]) {
      if (next[window] == start) continue;
      const auto& [table, all] = windows_[window];
      packer.add(0, {table, {all.first, static_cast<int64_t>(next[window] - start), &picks[start]}});
    }
    return std::move(packer.finish(pool_, false)[0]);
  }

  const Target& target_;
  int64_t pieceBytes_;
  Pool& pool_;
  std::vector<Selection> windows_;
  /// By table.
  std::vector<size_t> firstWindow_;
};

}  // namespace

std::vector<Packed> gatherRows(const Target& target, std::span<Column* const> tables, std::span<const RowRef> rows,
                               int64_t pieceBytes, Pool& pool, size_t threads) {
  const Gather gather(target, tables, pieceBytes, pool);
  std::vector<std::vector<Packed>> blocks((rows.size() + kWindowRows - 1) / kWindowRows);
  inParallel(threads, blocks.size(), [&](size_t block, size_t) {
    const std::span rest = rows.subspan(block * kWindowRows);
    gather.addFitting(rest.first(std::min(kWindowRows, rest.size())), blocks[block]);
  });
  std::vector<Packed> pieces;
  for (std::vector<Packed>& block : blocks) std::ranges::move(block, std::back_inserter(pieces));
  return pieces;
}

}  // namespace gx
