// What the runtime's calls share: the calling thread's device and last error, and the checks on them.
#pragma once

#include <cuda_runtime_api.h>

#include "streams.hpp"

namespace gx::emulator {

constexpr int kNoContext = -1;

struct ThreadState {
  int device = kNoContext;
  cudaError_t lastError = cudaSuccess;
  bool inHostFunction = false;
};
inline constinit thread_local ThreadState thisThread;

inline Scheduler& scheduler() { return immortal<Scheduler>(); }

/// Ends the enclosing runtimeCall with an error, unless the condition holds.
inline void require(bool condition, cudaError_t error) {
  if (!condition) throw error;  // NOLINT(bugprone-std-exception-baseclass)
}

int deviceCount();
void requireDevice(int device);
void requireHealthy(int device);
/// As in CUDA, a thread without a context gets that of device 0 when it first needs one.
int currentDevice();
/// Aborts on the threads that must never wait.
void mayBlock(const char* call);
/// Resolves the default streams' handles too.
StreamRef streamOf(cudaStream_t handle);

template <typename Body>
cudaError_t runtimeCall(const Body& body) {
  try {
    require(deviceCount() > 0, cudaErrorNoDevice);
    require(!thisThread.inHostFunction, cudaErrorNotPermitted);
    body();
    return cudaSuccess;
  } catch (const cudaError_t& error) {
    return thisThread.lastError = error;
  }
}

}  // namespace gx::emulator
