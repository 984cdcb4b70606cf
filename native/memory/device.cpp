#include "memory/device.hpp"

#include <cuda.h>

#include <algorithm>
#include <string>

#include "common/error.hpp"

namespace gx {
namespace {

constexpr int kMaxDevices = 64;
/// The oldest architecture that the kernels are compiled for.
constexpr int kOldestCapability = 75;

std::array<std::atomic<Device*>, kMaxDevices> opened{};

/// The runtime can choose a device, but cannot give a thread back its state of having none.
struct Contexts {
  decltype(&cuCtxGetCurrent) getCurrent = nullptr;
  decltype(&cuCtxSetCurrent) setCurrent = nullptr;

  static const Contexts& api() {
    static const Contexts contexts{find<decltype(getCurrent)>("cuCtxGetCurrent"),
                                   find<decltype(setCurrent)>("cuCtxSetCurrent")};
    return contexts;
  }

  template <typename Function>
  static Function find(const char* name) {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &function, CUDART_VERSION, cudaEnableDefault, nullptr));
    if (function == nullptr) throw Error("NO_DEVICE", std::string("the NVIDIA driver lacks ") + name);
    return reinterpret_cast<Function>(function);
  }
};

int attribute(cudaDeviceAttr name, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, device));
  return value;
}

cudaStream_t createStream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

Device::TrialMemory createTrialMemory(cudaStream_t stream) {
  constexpr size_t kSize = Device::TrialMemory::kSize;
  void* memory = nullptr;
  check(cudaMalloc(&memory, 2 * kSize));
  // Or peers would be sent whatever lay there.
  check(cudaMemsetAsync(memory, 0, 2 * kSize, stream));
  check(cudaStreamSynchronize(stream));
  auto* start = static_cast<uint8_t*>(memory);
  return {start, start + kSize};
}

}  // namespace

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  // Or the next launch on this thread would be blamed for it.
  cudaGetLastError();
  throw Error(result == cudaErrorMemoryAllocation ? "OUT_OF_MEMORY" : "DEVICE_ERROR",
              std::string("CUDA failed with ") + cudaGetErrorName(result) + ": " + cudaGetErrorString(result));
}

Device::Scope::Scope(const Device& device) {
  Contexts::api().getCurrent(&previous_);
  device.makeCurrent();
}

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only the first time, which the constructor has been.
Device::Scope::~Scope() { Contexts::api().setCurrent(previous_); }

int Device::count() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) return std::min(count, kMaxDevices);
  cudaGetLastError();
  if (result == cudaErrorInsufficientDriver) {
    throw Error("NO_DEVICE", "there is no NVIDIA driver, or it is older than release 580, which CUDA 13 needs");
  }
  if (result == cudaSuccess || result == cudaErrorNoDevice) {
    throw Error("NO_DEVICE", "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi");
  }
  throw Error("NO_DEVICE", std::string("CUDA could not start: ") + cudaGetErrorString(result));
}

Device& Device::open(int number, const Settings& settings) {
  static std::mutex opening;
  const std::scoped_lock lock(opening);
  const std::string name = "device " + std::to_string(number);
  if (const int visible = count(); number < 0 || number >= visible) {
    throw Error("NO_DEVICE", "there is no " + name + "; the visible ones are 0 to " + std::to_string(visible - 1));
  }
  try {
    if (opened[number] == nullptr) opened[number] = new Device(number, settings);
  } catch (const Error& error) {
    throw Error("NO_DEVICE", name + " cannot be used: " + error.what());
  }
  return *opened[number];
}

Device& Device::get(int number) {
  Device* device = opened.at(number);
  if (device == nullptr) throw Error("INTERNAL", "the device has not been opened");
  return *device;
}

Device::Device(int number, const Settings& settings)
    : number_(number),
      memory_(*this, MemoryKind::Device, settings.memory),
      pinned_(*this, MemoryKind::Pinned, settings.pinned) {
  const int major = attribute(cudaDevAttrComputeCapabilityMajor, number);
  if ((major * 10) + attribute(cudaDevAttrComputeCapabilityMinor, number) < kOldestCapability) {
    throw Error("NO_DEVICE", "its compute capability is below 7.5");
  }
  multiprocessors_ = attribute(cudaDevAttrMultiProcessorCount, number);
  const Scope restore(*this);
  check(cudaSetDevice(number));
  Contexts::api().getCurrent(&context_);
  for (cudaStream_t& stream : packStreams_) stream = createStream();
  uploadStream_ = createStream();
  downloadStream_ = createStream();
  trialMemory_ = createTrialMemory(uploadStream_);
}

void Device::makeCurrent() const { Contexts::api().setCurrent(context_); }

void Device::checkHealth() const {
  const Scope scope(*this);
  const cudaError_t result = cudaStreamQuery(uploadStream_);
  cudaGetLastError();
  if (result != cudaErrorNotReady) check(result);
}

cudaEvent_t Device::takeEvent() {
  cudaEvent_t event = nullptr;
  if (const std::scoped_lock lock(eventsMutex_); !spareEvents_.empty()) {
    event = spareEvents_.back();
    spareEvents_.pop_back();
    return event;
  }
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

void Device::returnEvent(cudaEvent_t event) {
  const std::scoped_lock lock(eventsMutex_);
  spareEvents_.push_back(event);
}

}  // namespace gx
