// Decides what a kernel may touch besides its stack and shared memory, and opens device memory as it is touched.
#pragma once

#include "grid.hpp"

namespace gx::emulator::bounds {

void startKernel(const Kernel& kernel);
void check(const void* address, size_t size, Access access);
/// Closes device memory to the host again.
void endKernel();

}  // namespace gx::emulator::bounds
