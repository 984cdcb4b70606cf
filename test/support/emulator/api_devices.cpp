// The runtime's calls on devices, contexts and errors, and the controls for tests.
#include <cuda.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "api.hpp"
#include "controls.hpp"
#include "memory.hpp"

using namespace gx::emulator;

namespace {

constexpr int kMajor = 9;
constexpr int kMultiprocessors = 2;

/// A device's primary context is the address of its element.
std::array<char, 64> contexts;

CUresult getContext(CUcontext* context) {
  *context = thisThread.device == kNoContext ? nullptr : reinterpret_cast<CUcontext>(&contexts[thisThread.device]);
  return CUDA_SUCCESS;
}

CUresult setContext(CUcontext context) {
  const uintptr_t device = addressOf(context) - addressOf(contexts.data());
  if (context != nullptr && device >= contexts.size()) return CUDA_ERROR_INVALID_CONTEXT;
  thisThread.device = context == nullptr ? kNoContext : static_cast<int>(device);
  return CUDA_SUCCESS;
}

/// An error's name and its text.
std::pair<const char*, const char*> describe(cudaError_t error) {
#define DESCRIBE(code, text)      \
  case code: return { #code, text \
    }
  switch (error) {
    DESCRIBE(cudaSuccess, "no error");
    DESCRIBE(cudaErrorInvalidValue, "invalid argument");
    DESCRIBE(cudaErrorMemoryAllocation, "out of memory");
    DESCRIBE(cudaErrorInvalidConfiguration, "invalid configuration argument");
    DESCRIBE(cudaErrorNoDevice, "no CUDA-capable device is detected");
    DESCRIBE(cudaErrorInvalidDevice, "invalid device ordinal");
    DESCRIBE(cudaErrorInvalidResourceHandle, "invalid resource handle");
    DESCRIBE(cudaErrorNotReady, "device not ready");
    DESCRIBE(cudaErrorIllegalAddress, "an illegal memory access was encountered");
    DESCRIBE(cudaErrorNotPermitted, "operation not permitted");
    default: return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace

int gx::emulator::deviceCount() {
  static const int count = [] {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible != nullptr && (*visible == '\0' || std::string_view(visible) == "-1")) return 0;
    return std::min<int>(setting("EMULATOR_DEVICES", 2), contexts.size());
  }();
  return count;
}

void gx::emulator::requireDevice(int device) { require(device >= 0 && device < deviceCount(), cudaErrorInvalidDevice); }

void gx::emulator::requireHealthy(int device) { require(!scheduler().hasFaulted(device), cudaErrorIllegalAddress); }

int gx::emulator::currentDevice() {
  if (thisThread.device == kNoContext) thisThread.device = 0;
  requireHealthy(thisThread.device);
  return thisThread.device;
}

void gx::emulator::mayBlock(const char* call) {
  if (gettid() == getpid()) die("blocking call on the main thread: %s", call);
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  if (std::string_view(name.data()) == "gpu-exchange") die("blocking call on the progress thread: %s", call);
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = deviceCount();
  return runtimeCall([] {});
}

cudaError_t cudaSetDevice(int device) {
  return runtimeCall([&] {
    requireDevice(device);
    thisThread.device = device;
    requireHealthy(device);
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtimeCall([&] { *device = std::max(thisThread.device, 0); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return runtimeCall([&] {
    requireDevice(device);
    *prop = {};
    std::strcpy(prop->name, "emulator");
    prop->major = kMajor;
    prop->totalGlobalMem = deviceCapacity();
    prop->multiProcessorCount = kMultiprocessors;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return runtimeCall([&] {
    requireDevice(device);
    switch (attr) {
      case cudaDevAttrComputeCapabilityMajor: *value = kMajor; break;
      case cudaDevAttrComputeCapabilityMinor: *value = 0; break;
      case cudaDevAttrMultiProcessorCount: *value = kMultiprocessors; break;
      default: die("device attribute %d is not emulated", attr);
    }
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  return runtimeCall([&] {
    *funcPtr = nullptr;
    if (std::string_view(symbol) == "cuCtxGetCurrent") *funcPtr = reinterpret_cast<void*>(getContext);
    if (std::string_view(symbol) == "cuCtxSetCurrent") *funcPtr = reinterpret_cast<void*>(setContext);
    if (driverStatus == nullptr) return;
    *driverStatus = *funcPtr != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

const char* cudaGetErrorName(cudaError_t error) { return describe(error).first; }

const char* cudaGetErrorString(cudaError_t error) { return describe(error).second; }

cudaError_t cudaGetLastError() {
  const cudaError_t error = std::exchange(thisThread.lastError, cudaSuccess);
  return scheduler().hasFaulted(thisThread.device) ? cudaErrorIllegalAddress : error;
}

void emulatorFault(int device) { scheduler().fault(device); }

uint64_t emulatorCount(const char* name) {
#define COUNTER(counter) \
  if (std::string_view(name) == #counter) return counters.counter
  COUNTER(launches);
  COUNTER(overlaps);
  COUNTER(hostWaits);
  COUNTER(deviceBytes);
  COUNTER(directBytes);
  COUNTER(copiedToHost);
  COUNTER(copiedToDevice);
  COUNTER(uploads);
  COUNTER(memsets);
  COUNTER(allocations);
  COUNTER(frees);
  COUNTER(ucxCopies);
  die("there is no counter named %s", name);
}
