#pragma once

#include <span>

#include "partition/partition.hpp"
#include "rows/cuda/batch.hpp"

namespace gx::kernels {

/// The unordered `rows` of `tables`, in the order of the job's keys, or only those that it picks. Equal rows keep their
/// order. The tables must have been described and validated. It never waits for the device.
Level arrange(Batch& batch, const Job& job, std::span<Column* const> tables, Level rows);

}  // namespace gx::kernels
