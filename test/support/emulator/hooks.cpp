// What the compiler calls before each load and store in a kernel file, in place of the sanitizers' runtimes.
#include <algorithm>
#include <cstring>
#include <utility>

#include "bounds.hpp"
#include "grid.hpp"
#include "intrinsics.hpp"
#include "shared_memory.hpp"

namespace gx::emulator {
namespace {

[[gnu::always_inline]] inline void check(const void* address, size_t size, Access access, size_t alignment = 1) {
  // Kernel files hold host code too.
  if (!onFiber() || size == 0) return;
  if (addressOf(address) % alignment != 0) violation("misaligned access", address);
  if (ownStack.holds(address, size)) return;
  if (shared::holds(address)) {
    shared::check(address, size, access);
  } else {
    bounds::check(address, size, access);
  }
}

/// Fibers take turns on one thread, so any update is atomic.
unsigned& atomicTarget(unsigned* address) {
  check(address, sizeof(unsigned), Access::Atomic, sizeof(unsigned));
  return *address;
}

}  // namespace

unsigned atomicAdd(unsigned* address, unsigned value) {
  unsigned& target = atomicTarget(address);
  return std::exchange(target, target + value);
}

unsigned atomicMin(unsigned* address, unsigned value) {
  unsigned& target = atomicTarget(address);
  return std::exchange(target, std::min(target, value));
}

unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value) {
  unsigned& target = atomicTarget(address);
  return std::exchange(target, target == expected ? value : target);
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, misc-use-internal-linkage)
extern "C" {

#define ACCESS_HOOKS(size, alignment)                                                        \
  void __tsan_read##size(void* address) { check(address, size, Access::Read, alignment); }   \
  void __tsan_write##size(void* address) { check(address, size, Access::Write, alignment); } \
  void __tsan_unaligned_read##size(void* address) { check(address, size, Access::Read); }    \
  void __tsan_unaligned_write##size(void* address) { check(address, size, Access::Write); }
ACCESS_HOOKS(1, 1)
ACCESS_HOOKS(2, 2)
ACCESS_HOOKS(4, 4)
ACCESS_HOOKS(8, 8)
// A pair of 8-byte fields comes here too, and a vector may have been split into its fields. The next hook knows types.
ACCESS_HOOKS(16, 8)

void __ubsan_handle_type_mismatch_v1(void*, void* address) {
  if (onFiber()) violation("misaligned access", address);
}

void __tsan_read_range(void* address, size_t size) { check(address, size, Access::Read); }
void __tsan_write_range(void* address, size_t size) { check(address, size, Access::Write); }

void* __tsan_memmove(void* to, const void* from, size_t size) {
  check(from, size, Access::Read);
  check(to, size, Access::Write);
  return std::memmove(to, from, size);
}

void* __tsan_memcpy(void* to, const void* from, size_t size) { return __tsan_memmove(to, from, size); }

void* __tsan_memset(void* to, int byte, size_t size) {
  check(to, size, Access::Write);
  return std::memset(to, byte, size);
}

int __tsan_memcmp(const void* a, const void* b, size_t size) {
  check(a, size, Access::Read);
  check(b, size, Access::Read);
  return std::memcmp(a, b, size);
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}

// For the host code: guards of static locals, reference counts and semaphores.
#define ATOMIC_HOOKS(bits, T)                                                                              \
  T __tsan_atomic##bits##_load(T* at, int) { return std::atomic_ref(*at).load(); }                         \
  void __tsan_atomic##bits##_store(T* at, T value, int) { std::atomic_ref(*at).store(value); }             \
  T __tsan_atomic##bits##_fetch_add(T* at, T value, int) { return std::atomic_ref(*at).fetch_add(value); } \
  T __tsan_atomic##bits##_fetch_sub(T* at, T value, int) { return std::atomic_ref(*at).fetch_sub(value); } \
  int __tsan_atomic##bits##_compare_exchange_strong(T* at, T* expected, T value, int, int) {               \
    return std::atomic_ref(*at).compare_exchange_strong(*expected, value);                                 \
  }                                                                                                        \
  int __tsan_atomic##bits##_compare_exchange_weak(T* at, T* expected, T value, int, int) {                 \
    return std::atomic_ref(*at).compare_exchange_weak(*expected, value);                                   \
  }
ATOMIC_HOOKS(8, uint8_t)
ATOMIC_HOOKS(32, uint32_t)
ATOMIC_HOOKS(64, uint64_t)
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, misc-use-internal-linkage)

}  // namespace gx::emulator
