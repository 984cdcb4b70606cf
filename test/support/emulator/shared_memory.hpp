// The running block's shared memory, with a record for each byte of who used it since which barrier.
#pragma once

#include <array>

#include "common.hpp"

namespace gx::emulator::shared {

/// Leaves room for gaps between variables.
alignas(256) inline constinit std::array<char, size_t{64} << 10> memory{};

inline bool holds(const void* address) { return Range{addressOf(memory.data()), memory.size()}.holds(address); }

void startKernel();
void startBlock();
void orderBlock();
void orderWarp(unsigned warp);
void check(const void* address, size_t size, Access access);

}  // namespace gx::emulator::shared
