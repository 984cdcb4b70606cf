#pragma once

#include <optional>
#include <vector>

#include "memory/buffer.hpp"
#include "partition/partition.hpp"
#include "rows/cuda/pieces.hpp"

namespace gx {

/// What a job needs besides, when its inputs are on a device. Those that are not packed must be ready.
struct DeviceJob {
  Device* device = nullptr;

  /// The blocks of the inputs that are packed.
  std::vector<BufferRef> blocks;
  /// Makes one table by libcudf's rules in someone else's buffers, and waits for it. The piece has no block. Without
  /// any addresses it is only measured.
  std::optional<DevicePieces::Addresses> into;
  /// Follows libcudf's rules for nulls, as `into` always does. See Survey::Options.
  bool emptyNulls = false;
};

/// partitionAndPack() on the device, with the same bytes for a result, but one piece for each partition whatever its
/// size. It blocks once, for the pieces' sizes; they are ready, and the inputs free, when their buffers say so.
Outcome partitionAndPack(Job& job, const DeviceJob& onDevice);

}  // namespace gx
