#include "memory/host_pages.hpp"

#include <sys/mman.h>

#include <string>

#include "common/error.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace gx {
namespace {

constexpr size_t kMappedFrom = size_t{32} << 10;
constexpr size_t kSlab = size_t{256} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

#ifdef __SANITIZE_ADDRESS__
/// Follows each small block, so that the sanitizer sees an overrun as it would with malloc.
constexpr size_t kGuard = 64;
void forbid(uint8_t* data, size_t size) { ASAN_POISON_MEMORY_REGION(data, size); }
void allow(uint8_t* data, size_t size) { ASAN_UNPOISON_MEMORY_REGION(data, size); }
#else
constexpr size_t kGuard = 0;
void forbid(uint8_t*, size_t) {}
void allow(uint8_t*, size_t) {}
#endif

uint8_t* map(size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED)
    throw Error("OUT_OF_MEMORY", "could not allocate " + std::to_string(size) + " bytes of host memory");
  // A fault for each small page of a fresh block costs several times as much as filling it.
  if (size >= kHugePage) madvise(data, size, MADV_HUGEPAGE);
  return static_cast<uint8_t*>(data);
}

}  // namespace

bool HostPages::isMapped(size_t capacity) { return capacity >= kMappedFrom; }

uint8_t* HostPages::obtain(size_t capacity) {
  if (isMapped(capacity)) return map(capacity);
  uint8_t* data = free_.take(capacity + kGuard);
  if (data == nullptr) {
    data = *slabs_.insert(map(kSlab)).first;
    forbid(data, kSlab);
    free_.add(data + capacity + kGuard, kSlab - capacity - kGuard, data, data + kSlab);
  }
  allow(data, capacity);
  return data;
}

void HostPages::surrender(uint8_t* data, size_t capacity) {
  if (isMapped(capacity)) {
    munmap(data, capacity);
    return;
  }
  uint8_t* slab = *slabs_.lower_bound(data);
  forbid(data, capacity);
  free_.add(data, capacity + kGuard, slab, slab + kSlab);
  if (!free_.contains(slab, kSlab)) return;
  free_.erase(slab, kSlab);
  slabs_.erase(slab);
  allow(slab, kSlab);
  munmap(slab, kSlab);
}

}  // namespace gx
