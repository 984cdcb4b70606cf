// What the emulator offers to tests, beyond CUDA's API.
#pragma once

#include <cstdint>

extern "C" {

/// Fails a device as an illegal address would: its queued work is dropped, and every later call on it fails.
void emulatorFault(int device);

/// One of the Counters in common.hpp.
uint64_t emulatorCount(const char* name);
}
