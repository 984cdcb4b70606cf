#include "shared_memory.hpp"

#include <algorithm>
#include <vector>

#include "grid.hpp"
#include "intrinsics.hpp"

namespace gx::emulator {
namespace {

constexpr size_t kLimit = size_t{48} << 10;
constexpr size_t kGap = 256;
/// Stands for more than one warp or lane.
constexpr unsigned kSeveral = 0xFF;

/// The uses of one kind that no barrier has yet put behind a later one of that kind.
struct Use {
  uint64_t time : 48;
  uint64_t warp : 8;
  uint64_t lane : 8;
};

struct History {
  Use read, write, atomic;
};

struct Variable {
  const void* identity;
  size_t offset;
  size_t size;
};

struct State {
  std::vector<Variable> variables;
  std::array<History, shared::memory.size()> histories{};
  /// Ticks at each barrier and never goes back, so histories need no clearing.
  uint64_t now = 0;
  uint64_t blockStarted = 0;
  uint64_t blockOrdered = 0;
  std::array<uint64_t, kMaxThreads / kWarpSize> warpOrdered{};
};
State& state = immortal<State>();

bool precedes(Use earlier, Use later) {
  if (earlier.time < state.blockOrdered) return true;
  return earlier.warp == later.warp && (earlier.lane == later.lane || earlier.time < state.warpOrdered[later.warp]);
}

Use merge(Use earlier, Use later) {
  if (precedes(earlier, later)) return later;
  return {later.time, earlier.warp == later.warp ? static_cast<unsigned>(later.warp) : kSeveral, kSeveral};
}

}  // namespace

void* sharedVariable(const void* identity, size_t size) {
  size_t offset = kGap;
  size_t total = size;
  for (const Variable& variable : state.variables) {
    if (variable.identity == identity) return &shared::memory[variable.offset];
    offset = ((variable.offset + variable.size) / kGap + 2) * kGap;
    total += variable.size;
  }
  if (total > kLimit || offset + size > shared::memory.size()) die("too much shared memory: %zu bytes", total);
  state.variables.push_back({identity, offset, size});
  return &shared::memory[offset];
}

void shared::startKernel() { state.variables.clear(); }

void shared::startBlock() { state.blockStarted = state.blockOrdered = ++state.now; }

void shared::orderBlock() { state.blockOrdered = ++state.now; }

void shared::orderWarp(unsigned warp) { state.warpOrdered[warp] = ++state.now; }

void shared::check(const void* address, size_t size, Access access) {
  const auto holdsAccess = [&](const Variable& variable) {
    return Range{addressOf(&memory[variable.offset]), variable.size}.holds(address, size);
  };
  if (std::ranges::none_of(state.variables, holdsAccess)) violation("shared memory out of bounds", address);

  const unsigned thread = threadIndex().x;
  const Use use{state.now, thread / kWarpSize, thread % kWarpSize};
  const auto requireBefore = [&](Use earlier) {
    if (precedes(earlier, use)) return;
    violation(earlier.warp == use.warp ? "shared-memory race between lanes" : "shared-memory race between warps",
              address);
  };
  const size_t offset = addressOf(address) - addressOf(memory.data());
  for (size_t byte = offset; byte < offset + size; ++byte) {
    History& history = state.histories[byte];
    requireBefore(history.write);
    if (access != Access::Read) requireBefore(history.read);
    if (access != Access::Atomic) requireBefore(history.atomic);
    if (access == Access::Write) {
      history.write = use;
      continue;
    }
    if (history.write.time < state.blockStarted) violation("uninitialised shared read", address);
    Use& latest = access == Access::Read ? history.read : history.atomic;
    latest = merge(latest, use);
  }
}

}  // namespace gx::emulator
