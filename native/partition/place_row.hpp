#pragma once

#include <cstdint>

#include "partition/key_hash.hpp"
#include "partition/key_order.hpp"
#include "partition/placement.hpp"

// The partition of one row, whose keys nest up to `Depth` deep.
namespace gx {

/// Compares the keys that `keyAt(k)` gives with one boundary.
template <int Depth, typename PlacementType, typename KeyAt>
GX_SHARED int compareWithBoundary(const PlacementType& placement, const KeyAt& keyAt, int64_t boundary) {
  int order = 0;
  for (size_t k = 0; order == 0 && k < placement.keys.size(); ++k) {
    order = compareKeys<Depth>(keyAt(k), {&placement.boundaries.children[k], boundary}, placement.keys[k]);
  }
  return order;
}

/// Sets `isTied`, if it is given, when the row's key equals the boundary below its partition.
template <int Depth, typename PlacementType, typename ColumnType>
GX_SHARED uint16_t placeInRange(const PlacementType& placement, const ColumnType& table, int64_t row,
                                bool* isTied = nullptr) {
  const auto keyAt = [&](size_t k) { return BasicCell<ColumnType>{&table.children[placement.keys[k].column], row}; };
  int64_t low = 0;
  for (int64_t high = placement.boundaries.length; low < high;) {
    const int64_t middle = (low + high) / 2;
    const int order = compareWithBoundary<Depth>(placement, keyAt, middle);
    if (order < 0) {
      high = middle;
    } else {
      low = middle + 1;
      if (order == 0 && isTied != nullptr) *isTied = true;
    }
  }
  return static_cast<uint16_t>(low);
}

template <int Depth, typename PlacementType, typename ColumnType>
GX_SHARED uint16_t placeAsSpark(const PlacementType& placement, const ColumnType& table, int64_t row) {
  uint32_t hash = placement.seed;
  for (size_t k = 0; k < placement.keys.size(); ++k) {
    hash = sparkHash<Depth, ColumnType>({&table.children[placement.keys[k].column], row}, hash);
  }
  const auto count = static_cast<int32_t>(placement.partitions);
  const int32_t rest = static_cast<int32_t>(hash) % count;
  return static_cast<uint16_t>(rest < 0 ? rest + count : rest);
}

/// For the rules that hash each key by itself, and fold the results.
template <int Depth, typename ColumnType>
GX_SHARED uint32_t keyHash(Rule rule, BasicCell<ColumnType> key, uint32_t seed) {
  return rule == Rule::Portable ? portableHash<Depth>(key, seed) : cudfHash(key, seed);
}

/// Whether the first key is folded into the seed, where the other rules start from that key.
GX_SHARED bool startsFromSeed(Rule rule) { return rule == Rule::Cudf25; }

}  // namespace gx
