#pragma once

#include <cstdint>

#include "partition/cuda/partition.hpp"
#include "partition/sort.hpp"

// What partition/sort.hpp has for a merge, on packed tables of the job's layout that lie on a device. Each blocks once.
namespace gx {

bool validateSorted(Job& job, const DeviceJob& onDevice);

MergeCut cutMerge(Job& job, const DeviceJob& onDevice, int64_t targetRows);

}  // namespace gx
