#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/slab_pool.hpp"

struct CUctx_st;

namespace gx {

/// Throws OUT_OF_MEMORY or DEVICE_ERROR unless `result` is a success.
void check(cudaError_t result);

/// A GPU's primary context, which other libraries in the process share, with our streams and pools on it.
/// Never destroyed: other threads may still return buffers while the process exits.
class Device {
 public:
  struct Settings {
    SlabPool::Settings memory;
    SlabPool::Settings pinned;
  };

  /// What links send and receive to find out how UCX moves device memory. They all share it, since nobody looks at the
  /// bytes. It is outside the pool and never freed, so a peer's mapping of it holds no slab.
  struct TrialMemory {
    static constexpr size_t kSize = size_t{1} << 20;
    const uint8_t* source = nullptr;
    uint8_t* target = nullptr;
  };

  /// Makes the device current on this thread, and afterwards puts back whatever the thread's owner had.
  class Scope {
   public:
    explicit Scope(const Device& device);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    CUctx_st* previous_ = nullptr;
  };

  // These two block, and throw NO_DEVICE with the reason. The first settings for a device stand.
  static int count();
  static Device& open(int number, const Settings& settings);
  /// A device that has been opened.
  static Device& get(int number);

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
  SlabPool& memory() { return memory_; }
  SlabPool& pinned() { return pinned_; }
  [[nodiscard]] TrialMemory trialMemory() const { return trialMemory_; }

  /// Batches take two streams in turn, so that one's rows move while the next one's are counted.
  cudaStream_t nextPackStream() { return packStreams_[batches_++ % packStreams_.size()]; }
  [[nodiscard]] cudaStream_t uploadStream() const { return uploadStream_; }
  [[nodiscard]] cudaStream_t downloadStream() const { return downloadStream_; }

  /// For a thread of our own.
  void makeCurrent() const;
  /// Throws DEVICE_ERROR if any work in the process, ours or not, has broken the context.
  void checkHealth() const;

 private:
  friend class Fence;

  Device(int number, const Settings& settings);
  cudaEvent_t takeEvent();
  void returnEvent(cudaEvent_t event);

  int number_;
  int multiprocessors_ = 0;
  CUctx_st* context_ = nullptr;
  std::array<cudaStream_t, 2> packStreams_{};
  std::atomic<size_t> batches_ = 0;
  cudaStream_t uploadStream_ = nullptr;
  cudaStream_t downloadStream_ = nullptr;
  TrialMemory trialMemory_;
  SlabPool memory_;
  SlabPool pinned_;
  std::mutex eventsMutex_;
  std::vector<cudaEvent_t> spareEvents_;
};

}  // namespace gx
