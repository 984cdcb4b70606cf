#pragma once

#include <napi.h>

#include <utility>
#include <vector>

#include "addon/backing_stores.hpp"
#include "addon/task.hpp"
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

/// From a Job of src/native/types.ts. For `stores`, see toInputs().
HeldJob toJob(Napi::Object spec, BackingStores* stores = nullptr);

/// runInBackground() for `work(job)`, which may read JavaScript's memory.
template <typename Work, typename Finish>
Napi::Value runJob(Napi::Object spec, Work work, Finish finish) {
  BackingStores stores;
  HeldJob held = toJob(spec, &stores);
  if (stores.holdsAll()) {
    return runInBackground(
        spec, [work, held = std::move(held), stores = std::move(stores)]() mutable { return work(held); }, finish);
  }
  // What cannot be held is read before JavaScript runs again. A copy would hold up the event loop too, and would be
  // made again for each part of a large table. The result still waits its turn, so that the loop gets one between the
  // parts.
  return runInBackground(spec, [result = work(held)]() mutable { return std::move(result); }, finish);
}

}  // namespace gx::addon
