// What the emulator offers to tests, beyond CUDA's API.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

extern "C" {

/// Fails a device as an illegal address would: its queued work is dropped, and every later call on it fails.
void emulatorFault(int device);

/// Keeps the stream busy until `work` returns, as a long kernel would. Unlike a host function, it holds up no other.
cudaError_t emulatorOccupy(cudaStream_t stream, cudaHostFn_t work, void* argument);

/// From now on, UCX's copies into device memory last until a while after the next endpoint has been closed.
void emulatorHoldUcxCopies();

/// One of the Counters in common.hpp.
uint64_t emulatorCount(const char* name);
}
