#include "rows/gather.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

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

  void add(std::span<const RowRef> rows, std::vector<Packed>& pieces) {
    Packed collected = collect(rows);
    if (std::ranges::is_sorted(places_) && static_cast<int64_t>(collected.block->size()) <= pieceBytes_) {
      pieces.push_back(std::move(collected));
      return;
    }
    Column table = unpack(target_.layout(), collected.header, {collected.block->data(), collected.block->size()});
    const Target target(target_.layout(), std::array{&table}, DictionaryMode::Trim);
    Packer packer(target, 1, pieceBytes_);
    packer.add(0, {&table, {0, table.length, places_.data()}});
    std::ranges::move(packer.finish(pool_, false), std::back_inserter(pieces));
  }

 private:
  [[nodiscard]] size_t windowOf(RowRef ref) const { return firstWindow_[ref.table] + (ref.row >> kWindowBits); }

  /// Also notes where in the result each of `rows` is.
  Packed collect(std::span<const RowRef> rows) {
    std::vector<uint32_t> next(windows_.size() + 1);
    for (const RowRef ref : rows) ++next[windowOf(ref) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    std::vector<uint16_t> picks(rows.size());
    places_.resize(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      places_[i] = static_cast<uint16_t>(next[windowOf(rows[i])]++);
      picks[places_[i]] = static_cast<uint16_t>(rows[i].row);
    }

    Packer packer(target_, 1, std::numeric_limits<int64_t>::max());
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
  std::vector<uint16_t> places_;
};

}  // namespace

std::vector<Packed> gatherRows(const Target& target, std::span<Column* const> tables, std::span<const RowRef> rows,
                               int64_t pieceBytes, Pool& pool) {
  Gather gather(target, tables, pieceBytes, pool);
  std::vector<Packed> pieces;
  for (size_t blockRows = kWindowRows; !rows.empty();) {
    const size_t count = std::min(blockRows, rows.size());
    try {
      gather.add(rows.first(count), pieces);
      rows = rows.subspan(count);
    } catch (const IndexOverflow&) {
      if (count == 1) throw;
      blockRows = count / 2;
    }
  }
  return pieces;
}

}  // namespace gx
