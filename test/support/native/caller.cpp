// Lets a test act as a program that owns CUDA memory. It is built against the emulator, and against real cudart.
// Pointers, streams and events are BigInts. A stream must belong to the calling thread's device.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <napi.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#ifdef EMULATED
#include "../emulator/controls.hpp"
#endif

namespace {

using Call = const Napi::CallbackInfo&;

void check(Call call, cudaError_t error) {
  if (error == cudaSuccess) return;
  // The emulator shares its last error with the library under test.
  cudaGetLastError();
  throw Napi::Error::New(call.Env(), std::string(cudaGetErrorName(error)) + ": " + cudaGetErrorString(error));
}

template <typename Handle = void*>
Handle handleAt(Call call, size_t index) {
  bool lossless = false;
  return std::bit_cast<Handle>(call[index].As<Napi::BigInt>().Uint64Value(&lossless));
}

cudaStream_t streamAt(Call call, size_t index) { return handleAt<cudaStream_t>(call, index); }

int64_t numberAt(Call call, size_t index) { return call[index].As<Napi::Number>().Int64Value(); }

Napi::Value toBigInt(Call call, const void* handle) {
  return Napi::BigInt::New(call.Env(), std::bit_cast<uint64_t>(handle));
}

template <typename Work>
cudaError_t onHelperThread(int device, const Work& work) {
  return std::async(std::launch::async,
                    [&] {
                      const cudaError_t error = cudaSetDevice(device);
                      return error == cudaSuccess ? work() : error;
                    })
      .get();
}

/// The emulator allows no blocking call on the main thread.
template <typename Work>
void blocking(Call call, const Work& work) {
  int device = 0;
  check(call, cudaGetDevice(&device));
  check(call, onHelperThread(device, work));
}

cudaEvent_t record(Call call, cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  check(call, cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  check(call, cudaEventRecord(event, stream));
  return event;
}

/// Pinned memory for one copy.
struct Staging {
  void* data = nullptr;
  size_t size = 0;
  cudaEvent_t copied = nullptr;
};

/// Reused and never freed: cudaFreeHost waits for every stream, which would hide mistakes in ordering.
std::shared_ptr<Staging> takeStaging(Call call, size_t bytes) {
  thread_local std::vector<std::shared_ptr<Staging>> all;
  const size_t size = std::bit_ceil(std::max<size_t>(bytes, 4096));
  for (const auto& staging : all) {
    if (staging->size != size || staging.use_count() > 1) continue;
    if (staging->copied != nullptr && cudaEventQuery(staging->copied) != cudaSuccess) continue;
    if (staging->copied != nullptr) check(call, cudaEventDestroy(staging->copied));
    staging->copied = nullptr;
    return staging;
  }
  // Asking after the events of a failed device leaves an error behind.
  cudaGetLastError();
  void* data = nullptr;
  blocking(call, [&] { return cudaHostAlloc(&data, size, cudaHostAllocPortable); });
  return all.emplace_back(std::make_shared<Staging>(data, size));
}

std::shared_ptr<Staging> startRead(Call call) {
  const size_t bytes = numberAt(call, 1);
  auto staging = takeStaging(call, bytes);
  check(call, cudaMemcpyAsync(staging->data, handleAt(call, 0), bytes, cudaMemcpyDefault, streamAt(call, 2)));
  staging->copied = record(call, streamAt(call, 2));
  return staging;
}

Napi::Value finishRead(Call call, const Staging& staging, size_t bytes) {
  blocking(call, [&] { return cudaEventSynchronize(staging.copied); });
  return Napi::Buffer<char>::Copy(call.Env(), static_cast<const char*>(staging.data), bytes);
}

Napi::Value deviceCount(Call call) {
  int count = 0;
  check(call, cudaGetDeviceCount(&count));
  return Napi::Number::New(call.Env(), count);
}

Napi::Value deviceName(Call call) {
  int device = 0;
  cudaDeviceProp properties{};
  check(call, cudaGetDevice(&device));
  check(call, cudaGetDeviceProperties(&properties, device));
  return Napi::String::New(call.Env(), properties.name);
}

void setDevice(Call call) { check(call, cudaSetDevice(numberAt(call, 0))); }

Napi::Value currentDevice(Call call) {
  void* getContext = nullptr;
  check(call, cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &getContext, 12000, cudaEnableDefault));
  CUcontext context = nullptr;
  reinterpret_cast<decltype(&cuCtxGetCurrent)>(getContext)(&context);
  int device = -1;
  if (context != nullptr) check(call, cudaGetDevice(&device));
  return Napi::Number::New(call.Env(), device);
}

Napi::Value allocate(Call call) {
  const size_t bytes = numberAt(call, 0);
  void* pointer = nullptr;
  blocking(call, [&] { return cudaMalloc(&pointer, bytes); });
  return toBigInt(call, pointer);
}

void release(Call call) {
  blocking(call, [pointer = handleAt(call, 0)] { return cudaFree(pointer); });
}

Napi::Value createStream(Call call) {
  cudaStream_t stream = nullptr;
  check(call, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return toBigInt(call, stream);
}

void writeBytes(Call call) {
  const auto source = call[1].As<Napi::Uint8Array>();
  const size_t bytes = source.ByteLength();
  const auto staging = takeStaging(call, bytes);
  std::copy_n(source.Data(), bytes, static_cast<uint8_t*>(staging->data));
  check(call, cudaMemcpyAsync(handleAt(call, 0), staging->data, bytes, cudaMemcpyDefault, streamAt(call, 2)));
  staging->copied = record(call, streamAt(call, 2));
}

Napi::Value readBytes(Call call) { return finishRead(call, *startRead(call), numberAt(call, 1)); }

Napi::Value readLater(Call call) {
  return Napi::Function::New(call.Env(), [staging = startRead(call), bytes = numberAt(call, 1)](Call later) {
    return finishRead(later, *staging, bytes);
  });
}

void copy(Call call) {
  check(call,
        cudaMemcpyAsync(handleAt(call, 0), handleAt(call, 1), numberAt(call, 2), cudaMemcpyDefault, streamAt(call, 3)));
}

void fill(Call call) {
  check(call, cudaMemsetAsync(handleAt(call, 0), numberAt(call, 1), numberAt(call, 2), streamAt(call, 3)));
}

#ifdef EMULATED
constexpr auto kOccupy = emulatorOccupy;
#else
/// A host function may hold up other streams too, so it must end of its own accord.
constexpr auto kOccupy = cudaLaunchHostFunc;
#endif

void delay(Call call) {
  const auto sleep = [](void* time) {
    std::this_thread::sleep_for(std::chrono::milliseconds(std::bit_cast<int64_t>(time)));
  };
  check(call, kOccupy(streamAt(call, 0), sleep, std::bit_cast<void*>(numberAt(call, 1))));
}

/// Goes through an event, since the per-thread stream's handle means another stream on the helper thread.
void synchronize(Call call) {
  cudaEvent_t event = record(call, streamAt(call, 0));
  blocking(call, [&] { return cudaEventSynchronize(event); });
  check(call, cudaEventDestroy(event));
}

Napi::Value recordEvent(Call call) { return toBigInt(call, record(call, streamAt(call, 0))); }

void waitEvent(Call call) { check(call, cudaStreamWaitEvent(streamAt(call, 0), handleAt<cudaEvent_t>(call, 1))); }

Napi::Value addressOf(Call call) { return toBigInt(call, call[0].As<Napi::Uint8Array>().Data()); }

#ifdef EMULATED

void fault(Call call) { emulatorFault(numberAt(call, 0)); }

std::atomic<bool> isGateOpen;

/// Stops the stream until openGate(). On a GPU that could stop any other stream too, so there it has no counterpart.
void waitAtGate(Call call) {
  isGateOpen = false;
  check(call, emulatorOccupy(streamAt(call, 0), [](void*) { isGateOpen.wait(false); }, nullptr));
}

void openGate(Call) {
  isGateOpen = true;
  isGateOpen.notify_all();
}

void holdUcxCopies(Call) { emulatorHoldUcxCopies(); }

Napi::Value count(Call call) {
  return Napi::Number::New(call.Env(), emulatorCount(call[0].As<Napi::String>().Utf8Value().c_str()));
}

#else

constexpr const char* kStoreToNowhere = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry storeToNowhere() {
  .reg .u64 nowhere;
  mov.u64 nowhere, 8;
  st.volatile.global.u64 [nowhere], nowhere;
  ret;
})";

void fault(Call call) {
  const cudaError_t outcome = onHelperThread(numberAt(call, 0), [] {
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    cudaStream_t stream = nullptr;
    cudaError_t error = cudaLibraryLoadData(&library, kStoreToNowhere, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (error == cudaSuccess) error = cudaLibraryGetKernel(&kernel, library, "storeToNowhere");
    if (error == cudaSuccess) error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    if (error == cudaSuccess) error = cudaLaunchKernel(kernel, dim3(1), dim3(1), nullptr, 0, stream);
    return error == cudaSuccess ? cudaStreamSynchronize(stream) : error;
  });
  if (outcome == cudaSuccess) throw Napi::Error::New(call.Env(), "the device did not fault");
  if (outcome != cudaErrorIllegalAddress) check(call, outcome);
}

void count(Call) {}

#endif

Napi::Object init(Napi::Env env, Napi::Object exports) {
  const auto add = [&](const char* name, auto function) { exports[name] = Napi::Function::New(env, function, name); };
  add("deviceCount", deviceCount);
  add("deviceName", deviceName);
  add("setDevice", setDevice);
  add("currentDevice", currentDevice);
  add("malloc", allocate);
  add("free", release);
  add("createStream", createStream);
  add("write", writeBytes);
  add("read", readBytes);
  add("readLater", readLater);
  add("copy", copy);
  add("fill", fill);
  add("delay", delay);
  add("synchronize", synchronize);
  add("recordEvent", recordEvent);
  add("waitEvent", waitEvent);
  add("addressOf", addressOf);
  add("fault", fault);
  add("count", count);
#ifdef EMULATED
  add("waitAtGate", waitAtGate);
  add("openGate", openGate);
  add("holdUcxCopies", holdUcxCopies);
#endif
  return exports;
}

}  // namespace

NODE_API_MODULE(caller, init)
