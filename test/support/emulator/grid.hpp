// Runs a kernel on the device thread: one block at a time, each of its threads a fiber.
#pragma once

#include <vector>

#include "common.hpp"

namespace gx::emulator {

struct Kernel {
  void (*run)(const void* arguments);
  std::vector<char> arguments;
  unsigned blocks;
  unsigned threads;
  int device;
};

void runGrid(const Kernel& kernel);

/// Covers the stacks of all fibers.
extern const Range allStacks;
/// The stack of the fiber that is running.
inline constinit Range ownStack;

inline bool onFiber() { return allStacks.holds(__builtin_frame_address(0)); }

/// Reports what the running thread did wrong, and aborts.
[[noreturn]] void violation(const char* kind, const void* address);

}  // namespace gx::emulator
