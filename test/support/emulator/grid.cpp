#include "grid.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "bounds.hpp"
#include "intrinsics.hpp"
#include "shared_memory.hpp"

/// Saves the registers that a call must preserve on this stack, and restores them from the other.
extern "C" [[gnu::visibility("hidden")]] void switchStack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .globl switchStack
  .hidden switchStack
  .type switchStack, @function
switchStack:
  .irp register, rbx, rbp, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  pop %rax
  jmp *%rax
  .popsection
)");

namespace gx::emulator {
namespace {

constexpr size_t kStackSize = size_t{128} << 10;
constexpr size_t kGuardSize = 4096;
constexpr size_t kArenaSize = kMaxThreads * (kGuardSize + kStackSize);
constexpr int kSavedRegisters = 6;

char* const arena = static_cast<char*>(mmap(nullptr, kArenaSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

enum class State : uint8_t { Unstarted, Returned, SyncBlock, SyncWarp, Ballot, Shuffle };

/// Where a thread has stopped.
struct Stop {
  State state = State::Unstarted;
  int line = 0;
  bool operator==(const Stop&) const = default;
};

struct Fiber {
  Stop stop;
  char* stack = nullptr;
  void* saved = nullptr;
  uint64_t offered = 0;
};

struct Machine {
  std::mt19937 random = seededRandom();
  /// Reused last in, first out, so a kernel without barriers runs on one warm stack.
  std::vector<char*> spareStacks;
  size_t stacksMade = 0;
  std::array<Fiber, kMaxThreads> fibers;
  /// What the lanes of the running warp offered to their latest ballot or shuffle.
  std::array<uint64_t, kWarpSize> offered{};
  unsigned votes = 0;
  void* scheduler = nullptr;
  const Kernel* kernel = nullptr;
  unsigned block = 0;
  unsigned thread = 0;
};
Machine& machine = immortal<Machine>();

[[noreturn]] void misstep(const char* kind, unsigned thread, int line) {
  die("%s: block %u, thread %u, line %d", kind, machine.block, thread, line);
}

void stopAt(Stop stop) {
  Fiber& fiber = machine.fibers[machine.thread];
  fiber.stop = stop;
  switchStack(&fiber.saved, machine.scheduler);
}

void meetWarp(Stop stop, unsigned mask, uint64_t value) {
  if (mask != ~0U) misstep("partial warp mask", machine.thread, stop.line);
  machine.fibers[machine.thread].offered = value;
  stopAt(stop);
}

void fiberMain() {
  machine.kernel->run(machine.kernel->arguments.data());
  stopAt({State::Returned});
}

void prepare(Fiber& fiber) {
  if (machine.spareStacks.empty()) {
    char* stack = arena + machine.stacksMade++ * (kGuardSize + kStackSize) + kGuardSize;
    if (mprotect(stack, kStackSize, PROT_READ | PROT_WRITE) != 0) die("no memory for stack %zu", machine.stacksMade);
    machine.spareStacks.push_back(stack);
  }
  fiber.stack = machine.spareStacks.back();
  machine.spareStacks.pop_back();
  // Stacks that all started at the end of a page would compete for the same cache sets.
  auto** top = reinterpret_cast<void**>(fiber.stack + kStackSize - size_t{machine.thread % 16} * 256);
  // A null return address ends backtraces, and aligns the stack as a call would.
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(fiberMain);
  fiber.saved = static_cast<void*>(top - 2 - kSavedRegisters);
}

void resume(unsigned thread) {
  Fiber& fiber = machine.fibers[thread];
  machine.thread = thread;
  if (fiber.stop.state == State::Unstarted) prepare(fiber);
  ownStack = {addressOf(fiber.stack), kStackSize};
  switchStack(&machine.scheduler, fiber.saved);
  if (fiber.stop.state == State::Returned) machine.spareStacks.push_back(fiber.stack);
}

/// The numbers below `count`: forward, reversed or shuffled.
std::vector<unsigned> someOrder(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto choice = machine.random() % 3;
  if (choice == 1) std::ranges::reverse(order);
  if (choice == 2) std::ranges::shuffle(order, machine.random);
  return order;
}

void requireSameStop(unsigned a, unsigned b) {
  const Stop one = machine.fibers[a].stop;
  const Stop other = machine.fibers[b].stop;
  if (one == other) return;
  const auto [state, line] = one.state > other.state ? one : other;
  misstep(state == State::SyncBlock ? "divergent barrier" : "divergent warp operation", one.state > other.state ? b : a,
          line);
}

/// Runs until the warp has returned or is at a barrier, and says whether it is at one.
bool runWarp(unsigned warp, std::span<const unsigned> lanes) {
  const unsigned first = warp * kWarpSize;
  while (machine.fibers[first].stop.state != State::Returned) {
    for (const unsigned lane : lanes) resume(first + lane);
    machine.votes = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      requireSameStop(first, first + lane);
      machine.offered[lane] = machine.fibers[first + lane].offered;
      machine.votes |= (machine.offered[lane] & 1) << lane;
    }
    const State state = machine.fibers[first].stop.state;
    if (state == State::SyncBlock) return true;
    // Ballots and shuffles promise nothing about memory.
    if (state == State::SyncWarp) shared::orderWarp(warp);
  }
  return false;
}

void runBlock() {
  const unsigned threads = machine.kernel->threads;
  for (unsigned thread = 0; thread < threads; ++thread) machine.fibers[thread].stop = {};
  shared::startBlock();
  const std::vector<unsigned> lanes = someOrder(kWarpSize);
  while (true) {
    unsigned atBarrier = threads;
    for (const unsigned warp : someOrder(threads / kWarpSize)) {
      if (!runWarp(warp, lanes)) continue;
      if (atBarrier != threads) requireSameStop(atBarrier, warp * kWarpSize);
      atBarrier = warp * kWarpSize;
    }
    if (atBarrier == threads) return;
    shared::orderBlock();
  }
}

}  // namespace

const Range allStacks{addressOf(arena), kArenaSize};

void runGrid(const Kernel& kernel) {
  machine.kernel = &kernel;
  bounds::startKernel(kernel);
  shared::startKernel();
  std::vector<unsigned> blocks(kernel.blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, machine.random);
  for (const unsigned block : blocks) {
    machine.block = block;
    runBlock();
  }
  bounds::endKernel();
}

void violation(const char* kind, const void* address) {
  die("%s: block %u, thread %u, address %p", kind, machine.block, machine.thread, address);
}

uint3 threadIndex() { return {machine.thread, 0, 0}; }
uint3 blockIndex() { return {machine.block, 0, 0}; }
uint3 blockSize() { return {machine.kernel->threads, 1, 1}; }
uint3 gridSize() { return {machine.kernel->blocks, 1, 1}; }

void syncBlock(int line) { stopAt({State::SyncBlock, line}); }

void syncWarp(unsigned mask, int line) { meetWarp({State::SyncWarp, line}, mask, 0); }

unsigned ballot(unsigned mask, bool vote, int line) {
  meetWarp({State::Ballot, line}, mask, vote);
  return machine.votes;
}

uint64_t shuffle(unsigned mask, uint64_t value, unsigned lane, int line) {
  meetWarp({State::Shuffle, line}, mask, value);
  return machine.offered[lane];
}

}  // namespace gx::emulator
