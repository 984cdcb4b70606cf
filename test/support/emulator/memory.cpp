#include "memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

namespace gx::emulator {
namespace {

constexpr size_t kPoisonFileSize = size_t{2} << 20;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Heap {
  struct Entry {
    Range surroundings;
    std::shared_ptr<Allocation> allocation;
  };
  std::mutex mutex;
  /// By the start of their surroundings. Freed entries stay, to tell a stale pointer from a pageable one.
  std::map<uintptr_t, Entry, std::greater<>> entries;
  std::map<int, size_t> used;
  size_t capacity = setting("EMULATOR_MEMORY", 4.0 * (1 << 30));
};

char* mapped(void* result) {
  if (result == MAP_FAILED) die("could not map memory: %s", std::strerror(errno));
  return static_cast<char*>(result);
}

void protect(char* begin, size_t size, int protection) {
  if (mprotect(begin, size, protection) != 0) die("could not protect memory: %s", std::strerror(errno));
}

/// Closed addresses that start at a multiple of kChunk, with at least kChunk to spare on each side.
char* reserve(size_t size) {
  char* start = mapped(mmap(nullptr, size + 3 * kChunk, PROT_NONE, kUnbacked, -1, 0));
  return start + 2 * kChunk - addressOf(start) % kChunk;
}

/// Private mappings of this file are poisoned without a page being touched.
int poisonFile() {
  static const int file = [] {
    const int created = memfd_create("poison", MFD_CLOEXEC);
    const std::vector<uint8_t> poison(kPoisonFileSize, kPoison);
    if (write(created, poison.data(), poison.size()) != std::ssize(poison)) die("no poison: %s", std::strerror(errno));
    return created;
  }();
  return file;
}

}  // namespace

Allocation::Allocation(int device, size_t size)
    : device_(device),
      size_(size),
      mapped_((size + kChunk - 1) / kChunk * kChunk),
      data_(reserve(mapped_)),
      mirror_(data_),
      poisoned_(mapped_ / kChunk, device == kHost),
      open_(mapped_ / kChunk) {
  if (device == kHost) {
    for (size_t at = 0; at < mapped_; at += kPoisonFileSize) {
      const size_t length = std::min(kPoisonFileSize, mapped_ - at);
      mapped(mmap(data_ + at, length, kReadWrite, MAP_PRIVATE | MAP_FIXED, poisonFile(), 0));
    }
    return;
  }
  mirror_ = mapped(mmap(nullptr, mapped_, kReadWrite, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  // With an old size of zero, this maps the same pages again.
  mapped(mremap(mirror_, 0, mapped_, MREMAP_MAYMOVE | MREMAP_FIXED, data_));
  protect(data_, mapped_, PROT_NONE);
}

Allocation::~Allocation() {
  for (char* view : {data_, mirror_}) mapped(mmap(view, mapped_, PROT_NONE, kUnbacked | MAP_FIXED, -1, 0));
}

char* Allocation::reach(const void* pointer, size_t bytes) {
  const size_t offset = addressOf(pointer) - addressOf(data_);
  const std::scoped_lock lock(mutex_);
  for (size_t chunk = offset / kChunk; chunk * kChunk < offset + bytes; ++chunk) {
    if (!poisoned_[chunk]) std::memset(mirror_ + chunk * kChunk, kPoison, kChunk);
    poisoned_[chunk] = true;
  }
  return mirror_ + offset;
}

Range Allocation::open(const void* pointer, size_t bytes) {
  const size_t offset = reach(pointer, bytes) - mirror_;
  const size_t first = offset / kChunk;
  size_t chunk = first;
  for (; chunk * kChunk < offset + bytes; ++chunk) {
    if (!open_[chunk]) protect(data_ + chunk * kChunk, kChunk, kReadWrite);
    open_[chunk] = true;
  }
  return {addressOf(data_) + first * kChunk, std::min(chunk * kChunk, size_) - first * kChunk};
}

void Allocation::close() {
  protect(data_, mapped_, PROT_NONE);
  open_.assign(open_.size(), false);
}

size_t deviceCapacity() { return immortal<Heap>().capacity; }

void* allocate(int device, size_t size) {
  Heap& heap = immortal<Heap>();
  const std::scoped_lock lock(heap.mutex);
  if (size > heap.capacity - heap.used[device] && device != kHost) return nullptr;
  const auto allocation = std::make_shared<Allocation>(device, size);
  const Range surroundings{allocation->range().begin - kChunk, size + 2 * kChunk};
  heap.entries[surroundings.begin] = {surroundings, allocation};
  heap.used[device] += size;
  if (device != kHost) counters.deviceBytes += size;
  return allocation->data();
}

void release(const void* pointer) {
  Heap& heap = immortal<Heap>();
  const std::scoped_lock lock(heap.mutex);
  const auto allocation = std::move(heap.entries.at(addressOf(pointer) - kChunk).allocation);
  if (!allocation) die("two threads freed %p", pointer);
  heap.used[allocation->device()] -= allocation->range().size;
  if (allocation->device() != kHost) counters.deviceBytes -= allocation->range().size;
}

Location locate(const void* pointer) {
  Heap& heap = immortal<Heap>();
  const std::scoped_lock lock(heap.mutex);
  const auto entry = heap.entries.lower_bound(addressOf(pointer));
  if (entry == heap.entries.end() || !entry->second.surroundings.holds(pointer)) return {};
  return {entry->second.allocation, true};
}

}  // namespace gx::emulator
