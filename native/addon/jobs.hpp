#pragma once

#include <napi.h>

#include <vector>

#include "memory/host_pool.hpp"
#include "partition/cuda/partition.hpp"

namespace gx::addon {

/// A job, and the pooled buffers that it reads.
struct HeldJob {
  Job job;
  /// Its `blocks` are held for a job on the host too.
  DeviceJob onDevice;
  std::vector<BufferRef> boundaries;

  Outcome operator()() {
    return onDevice.device == nullptr ? partitionAndPack(job, hostPool()) : partitionAndPack(job, onDevice);
  }
};

/// From a Job of src/native/types.ts.
HeldJob toJob(Napi::Object spec);

}  // namespace gx::addon
