// What include/cuda/launch.cuh asks of the library.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace gx::emulator {

void launch(void (*run)(const void*), const void* arguments, size_t size, unsigned blocks, unsigned threads,
            cudaStream_t stream);

// Constant as far as any one fiber can tell.
[[gnu::const]] uint3 threadIndex();
[[gnu::const]] uint3 blockIndex();
[[gnu::const]] uint3 blockSize();
[[gnu::const]] uint3 gridSize();

/// The caller's line, as a default argument that no number converts to.
struct Line {
  Line(std::nullptr_t = nullptr, int number = __builtin_LINE()) : number(number) {}
  int number;
};

// Threads must meet at the same source line. Return addresses would not do, since compilers duplicate calls.
void syncBlock(int line);
void syncWarp(unsigned mask, int line);
unsigned ballot(unsigned mask, bool vote, int line);
uint64_t shuffle(unsigned mask, uint64_t value, unsigned lane, int line);

void* sharedVariable(const void* identity, size_t size);

unsigned atomicAdd(unsigned* address, unsigned value);
unsigned atomicMin(unsigned* address, unsigned value);
unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value);

}  // namespace gx::emulator
