#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rows/packed.hpp"
#include "rows/target.hpp"

namespace gx {

/// A row of one of several tables.
struct RowRef {
  uint32_t table = 0;
  uint32_t row = 0;

  auto operator<=>(const RowRef&) const = default;
};

/// Packs `rows` in the order given, into pieces of at most about `pieceBytes`. Pieces are made shorter where their
/// dictionaries would outgrow their indices.
std::vector<Packed> gatherRows(const Target& target, std::span<Column* const> tables, std::span<const RowRef> rows,
                               int64_t pieceBytes, Pool& pool, size_t threads);

}  // namespace gx
