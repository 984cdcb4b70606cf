#pragma once

#include <cstdint>

#include "rows/column.hpp"

namespace gx {

/// Calls `visit<Depth>(i)` for each of `rows`. Keys that do not nest get a loop of their own, with no walk and no call.
template <typename Visit>
[[gnu::flatten]] void forEachRow(Range rows, bool isNested, const Visit& visit) {
  if (isNested) {
    for (int64_t i = 0; i < rows.count; ++i) visit.template operator()<kMaxDepth>(i);
  } else {
    for (int64_t i = 0; i < rows.count; ++i) visit.template operator()<0>(i);
  }
}

}  // namespace gx
