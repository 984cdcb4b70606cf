#pragma once

#include <cstdint>

#include "partition/placement.hpp"

namespace gx {

/// place(), for the rules that hash.
void placeByHash(const Placement& placement, const Column& table, Range rows, uint16_t* ids);

}  // namespace gx
