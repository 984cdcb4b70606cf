#include "bounds.hpp"

#include <link.h>

#include <array>
#include <set>
#include <span>

#include "memory.hpp"

namespace gx::emulator::bounds {
namespace {

struct State {
  int device = 0;
  Range arguments;
  /// The segment of static data that was last read.
  Range constants;
  /// Caches open device memory, by chunk number.
  std::array<Range, 1021> windows;
  std::set<std::shared_ptr<Allocation>> opened;
};
State& state = immortal<State>();

/// The modulus is prime, since buffers tend to lie a power of two apart.
Range& windowFor(const void* address) { return state.windows[addressOf(address) / kChunk % state.windows.size()]; }

/// The segment of a loaded program or library that holds an address, or an empty range.
Range segmentOf(const void* address) {
  struct Search {
    const void* address;
    Range found;
  } search{address, {}};
  const auto visit = [](dl_phdr_info* object, size_t, void* data) {
    auto& [wanted, found] = *static_cast<Search*>(data);
    for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const Range segment{object->dlpi_addr + header.p_vaddr, header.p_memsz};
      if (header.p_type == PT_LOAD && segment.holds(wanted)) found = segment;
    }
    return found.size > 0 ? 1 : 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

[[gnu::noinline]] void admit(const void* address, size_t size, Access access) {
  const Location location = locate(address);
  if (!location.known) {
    state.constants = segmentOf(address);
    if (access == Access::Read && state.constants.holds(address, size)) return;
  }
  if (location.known && !location.allocation) violation("use after free", address);
  if (!location.onDevice()) violation("host pointer in a kernel", address);
  if (!location.holds(address, size)) {
    violation(access == Access::Read ? "read out of bounds" : "write out of bounds", address);
  }
  if (location.allocation->device() != state.device) violation("memory of another device", address);
  windowFor(address) = location.allocation->open(address, size);
  state.opened.insert(location.allocation);
}

}  // namespace

void startKernel(const Kernel& kernel) {
  state.device = kernel.device;
  state.arguments = {addressOf(kernel.arguments.data()), kernel.arguments.size()};
}

void check(const void* address, size_t size, Access access) {
  if (windowFor(address).holds(address, size)) return;
  if (access == Access::Read && (state.arguments.holds(address, size) || state.constants.holds(address, size))) return;
  admit(address, size, access);
}

void endKernel() {
  for (const auto& allocation : state.opened) allocation->close();
  state.opened.clear();
  state.windows.fill({});
}

}  // namespace gx::emulator::bounds
