// The runtime's calls that allocate, copy and fill memory.
#include <cstring>

#include "api.hpp"
#include "memory.hpp"

using namespace gx::emulator;

namespace {

cudaError_t allocateFor(const char* call, void** pointer, size_t size, bool onDevice) {
  return runtimeCall([&] {
    mayBlock(call);
    const int device = currentDevice();
    *pointer = size == 0 ? nullptr : allocate(onDevice ? device : kHost, size);
    require(size == 0 || *pointer != nullptr, cudaErrorMemoryAllocation);
    if (onDevice) ++counters.allocations;
  });
}

cudaError_t releaseFor(const char* call, void* pointer, bool onDevice) {
  return runtimeCall([&] {
    mayBlock(call);
    currentDevice();
    if (pointer == nullptr) return;
    const Location location = locate(pointer);
    require(location.allocation && location.allocation->data() == pointer && location.onDevice() == onDevice,
            cudaErrorInvalidValue);
    ++counters.frees;
    scheduler().waitForAll();
    requireHealthy(location.allocation->device());
    release(pointer);
  });
}

/// One side of a copy: pageable, or within one live allocation.
Location operand(const void* pointer, size_t size) {
  Location location = locate(pointer);
  require(location.known ? location.holds(pointer, size) : pointer != nullptr, cudaErrorInvalidValue);
  return location;
}

template <typename Byte>
Byte* reach(const Location& location, Byte* pointer, size_t size) {
  return location.allocation ? location.allocation->reach(pointer, size) : pointer;
}

cudaMemcpyKind direction(const Location& to, const Location& from) {
  if (from.onDevice()) return to.onDevice() ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return to.onDevice() ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) { return allocateFor("cudaMalloc", devPtr, size, true); }

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) {
  return allocateFor("cudaHostAlloc", pHost, size, false);
}

cudaError_t cudaFree(void* devPtr) { return releaseFor("cudaFree", devPtr, true); }

cudaError_t cudaFreeHost(void* ptr) { return releaseFor("cudaFreeHost", ptr, false); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return runtimeCall([&] {
    const Location location = locate(ptr);
    *attributes = {};
    attributes->device = cudaInvalidDeviceId;
    if (!location.holds(ptr)) return;
    requireHealthy(location.allocation->device());
    attributes->type = location.onDevice() ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    attributes->device = location.onDevice() ? location.allocation->device() : 0;
    attributes->devicePointer = const_cast<void*>(ptr);
    if (!location.onDevice()) attributes->hostPointer = attributes->devicePointer;
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return runtimeCall([&] {
    const StreamRef target = streamOf(stream);
    if (count == 0) return;
    const Location to = operand(dst, count);
    const Location from = operand(src, count);
    const cudaMemcpyKind actual = direction(to, from);
    require(kind == cudaMemcpyDefault || kind == actual, cudaErrorInvalidValue);
    // CUDA finishes a copy between two host buffers before it returns, even if both are pinned.
    const bool waits = !to.allocation || actual == cudaMemcpyHostToHost;
    if (waits || !from.allocation) mayBlock("cudaMemcpyAsync with pageable memory, or from host to host");
    if (actual == cudaMemcpyDeviceToHost) counters.copiedToHost += count;
    if (actual == cudaMemcpyHostToDevice) counters.copiedToDevice += count;
    if (actual == cudaMemcpyHostToDevice) ++counters.uploads;

    // A pageable source is read before the call returns, though the copy lands later.
    const auto* bytes = static_cast<const char*>(src);
    std::vector<char> staged(bytes, from.allocation || waits ? bytes : bytes + count);
    auto copy = [=, staged = std::move(staged)] {
      std::memmove(reach(to, dst, count), staged.empty() ? reach(from, src, count) : staged.data(), count);
    };
    const Mark copied = scheduler().enqueue(target, {.work = std::move(copy)});
    if (!waits) return;
    scheduler().wait(copied);
    requireHealthy(target->device);
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return runtimeCall([&] {
    const StreamRef target = streamOf(stream);
    if (count == 0) return;
    const Location to = locate(devPtr);
    require(to.holds(devPtr, count), cudaErrorInvalidValue);
    ++counters.memsets;
    scheduler().enqueue(target, {.work = [=] { std::memset(reach(to, devPtr, count), value, count); }});
  });
}
