// What the emulator offers to tests, beyond CUDA's API.
#pragma once

#include <cstdint>

extern "C" {

/// Fails a device as an illegal address would: its queued work is dropped, and every later call on it fails.
void emulatorFault(int device);

/// One of launches, overlaps, hostWaits, deviceBytes, directBytes, copiedToHost and copiedToDevice.
uint64_t emulatorCount(const char* name);
}
