#pragma once

#include <cstdint>
#include <span>

#include "partition/key_bits.hpp"
#include "partition/key_order.hpp"
#include "partition/radix_sort.hpp"

// Normalised keys: for a value, a 64-bit number whose order is that of the sort, nulls and direction included.
namespace gx {

/// `cell` is decoded. A string's key is made from what follows its first `skipped` bytes.
uint64_t normalisedKey(Cell cell, const SortKey& order, size_t skipped);

/// An item for each of the `rows` of `column`, which is in the table with that number.
void makeItems(const Column& column, uint32_t table, Range rows, const SortKey& order, SortItem* items);

/// What is still to be compared among values that have one key.
enum class Doubt : uint8_t { None, LaterBytes, Everything };

/// `cell` is one of them.
Doubt doubtOf(uint64_t key, Cell cell, size_t skipped);

}  // namespace gx
