#include "partition/place_row.hpp"
#include "partition/ties.hpp"

namespace gx {

TieBreaker::TieBreaker(const Placement& placement) : placement_(placement) {
  const std::vector<uint32_t>& shares = placement.ties;
  if (shares.size() + 1 != placement.partitions) throw Error("INTERNAL", "the ties do not suit the placement");
  for (int64_t row = 0; row < std::ssize(shares); ++row) {
    const auto keyAt = [&](size_t k) { return Cell{&placement.boundaries.children[k], row}; };
    const bool repeats = row > 0 && compareWithBoundary<kMaxDepth>(placement, keyAt, row - 1) == 0;
    firstEqual_.push_back(repeats ? firstEqual_.back() : static_cast<uint16_t>(row));
  }
}

void TieBreaker::apply(const Column& table, Range rows, int64_t rowsBefore, uint16_t* ids) const {
  for (int64_t i = 0; i < rows.count; ++i) {
    const uint32_t lot = lotOf(placement_.seed + rowsBefore + i);
    const int64_t boundary = ids[i] - 1;
    if (boundary < 0 || lot >= placement_.ties[boundary]) continue;
    const auto keyAt = [&](size_t k) { return Cell{&table.children[placement_.keys[k].column], rows[i]}; };
    if (compareWithBoundary<kMaxDepth>(placement_, keyAt, boundary) != 0) continue;
    ids[i] = placeTied(placement_.ties.data(), firstEqual_[boundary], ids[i], lot);
  }
}

}  // namespace gx
