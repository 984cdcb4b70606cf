// Shows that the emulator accepts correct programs and catches each kind of mistake. Runs the case that it is given;
// with none, lists the cases and how each must end: ok, SIGSEGV, or an abort after the given words.
#include "cuda/launch.cuh"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <semaphore>
#include <string_view>
#include <thread>
#include <vector>

#include "controls.hpp"

namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kAllLanes = ~0U;
using Words = std::array<unsigned, kThreads>;

void expect(bool condition, int line = __builtin_LINE()) {
  if (condition) return;
  std::fprintf(stderr, "the expectation on line %d failed\n", line);
  std::_Exit(1);
}

void succeed(cudaError_t error, int line = __builtin_LINE()) { expect(error == cudaSuccess, line); }

unsigned* deviceWords(size_t count = kThreads) {
  void* pointer = nullptr;
  succeed(cudaMalloc(&pointer, count * sizeof(unsigned)));
  return static_cast<unsigned*>(pointer);
}

unsigned* pinnedWord() {
  void* pointer = nullptr;
  succeed(cudaHostAlloc(&pointer, sizeof(unsigned), cudaHostAllocDefault));
  return static_cast<unsigned*>(pointer);
}

std::vector<unsigned> download(const unsigned* words, size_t count = 1, cudaStream_t stream = nullptr) {
  std::vector<unsigned> copy(count);
  succeed(cudaMemcpyAsync(copy.data(), words, count * sizeof(unsigned), cudaMemcpyDefault, stream));
  return copy;
}

cudaStream_t newStream() {
  cudaStream_t stream = nullptr;
  succeed(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

cudaEvent_t record(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  succeed(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  succeed(cudaEventRecord(event, stream));
  return event;
}

template <typename Body>
__global__ void __launch_bounds__(kThreads) each(Body body) {
  body(blockIdx.x * blockDim.x + threadIdx.x);
}

template <typename Body>
void run(Body body, unsigned blocks = 1) {
  gx::launch(each<Body>, blocks, kThreads, nullptr, body);
  succeed(cudaGetLastError());
  succeed(cudaStreamSynchronize(nullptr));
}

void scan(bool withBarrier) {
  constexpr unsigned kBlocks = 5;
  unsigned* sums = deviceWords(size_t{kBlocks} * kThreads);
  const auto body = [=] __device__(unsigned i) {
    auto& totals = gx::sharedMemory<std::array<unsigned, kThreads / 32>>();
    const unsigned lane = i % 32;
    const unsigned warp = threadIdx.x / 32;
    if (lane == 0) totals[warp] = 0;
    __syncthreads();
    unsigned sum = i;
    for (unsigned distance = 1; distance < 32; distance *= 2) {
      const unsigned below = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane >= distance) sum += below;
    }
    if (lane == 31) totals[warp] = sum;
    if (withBarrier) __syncthreads();
    for (unsigned earlier = 0; earlier < warp; ++earlier) sum += totals[earlier];
    sums[i] = sum;
  };
  run(body, kBlocks);
  unsigned i = 0;
  unsigned expected = 0;
  for (const unsigned sum : download(sums, size_t{kBlocks} * kThreads)) {
    expected = i % kThreads == 0 ? i : expected + i;
    expect(sum == expected);
    ++i;
  }
}

void swapWithNeighbour(bool withBarrier) {
  unsigned* out = deviceWords();
  run([=] __device__(unsigned i) {
    auto& words = gx::sharedMemory<Words>();
    words[i] = 0;
    __syncthreads();
    words[i] = i;
    if (withBarrier) __syncwarp();
    out[i] = words[i ^ 1];
  });
  expect(download(out)[0] == 1);
}

void intrinsics() {
  unsigned* out = deviceWords();
  succeed(cudaMemsetAsync(out, 0, sizeof(Words), nullptr));
  run([=] __device__(unsigned i) {
    auto& least = gx::sharedMemory<unsigned>();
    if (i == 0) least = ~0U;
    if (i >= 64) return;
    __syncthreads();
    atomicMin(&least, i + 7);
    atomicAdd(out, __popc(__ballot_sync(kAllLanes, i % 4 == 0)));
    atomicCAS(out + 1, 0, __shfl_sync(kAllLanes, int64_t{i % 32} << 40, 5) >> 40);
    __syncthreads();
    if (i == 0) out[2] = least;
  });
  expect(download(out, 3) == std::vector<unsigned>{64 * 8, 5, 7});
}

/// Copies, constants and pairs that need no more than their fields' alignment, across many chunks of one allocation.
void allowedAccesses() {
  struct Pair {
    int64_t first, second;
  };
  static constexpr std::array<unsigned, 3> kTable{3, 1, 4};
  unsigned* words = deviceWords(size_t{kThreads} << 14);
  run([=] __device__(unsigned i) {
    unsigned* own = words + (size_t{i} << 14);
    std::memset(own, 0, 64);
    std::memcpy(reinterpret_cast<char*>(own) + 41, own, 12);
    auto* pairs = reinterpret_cast<Pair*>(own + 2);
    pairs[i % 2] = pairs[1 - i % 2];
    own[0] = kTable[i % 3];
  });
  expect(download(words + (2 << 14))[0] == 4);
}

void poison() {
  unsigned* words = deviceWords(1 << 20);
  run([=] __device__(unsigned i) { words[i] = words[i + (1 << 19)]; });
  expect(download(words)[0] != 0 && download(words + (1 << 18))[0] != 0 && *pinnedWord() != 0);
}

/// Counts the rounds in which a reader on one stream missed what was queued earlier on another.
int staleReads(bool withEvent) {
  unsigned* word = deviceWords();
  cudaStream_t writer = newStream();
  cudaStream_t reader = newStream();
  int stale = 0;
  for (unsigned round = 1; round <= 100; ++round) {
    succeed(cudaMemsetAsync(word, round, sizeof(unsigned), writer));
    if (withEvent) succeed(cudaStreamWaitEvent(reader, record(writer)));
    stale += download(word, 1, reader)[0] != round * 0x01010101U;
    succeed(cudaStreamSynchronize(writer));
  }
  return stale;
}

void passGate(void* gate) { static_cast<std::binary_semaphore*>(gate)->acquire(); }

void holdUntil(std::binary_semaphore& gate, cudaStream_t stream) {
  succeed(emulatorOccupy(stream, passGate, &gate));
}

void hostFunctionAwaitsOtherStream() {
  setenv("EMULATOR_HOST_FUNCTION_TIME", "50", 1);
  std::binary_semaphore begun(0);
  const auto waitForEver = [](void* signal) {
    static_cast<std::binary_semaphore*>(signal)->release();
    static std::binary_semaphore never(0);
    passGate(&never);
  };
  succeed(cudaLaunchHostFunc(newStream(), waitForEver, &begun));
  begun.acquire();
  succeed(cudaEventSynchronize(record(newStream())));
}

void defaultStreams() {
  std::binary_semaphore gate(0);
  holdUntil(gate, cudaStreamPerThread);
  std::thread([] { succeed(cudaEventSynchronize(record(cudaStreamPerThread))); }).join();
  cudaEvent_t legacy = record(cudaStreamLegacy);
  succeed(cudaEventSynchronize(record(newStream())));
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  expect(cudaEventQuery(legacy) == cudaErrorNotReady && cudaStreamQuery(cudaStreamPerThread) == cudaErrorNotReady);
  gate.release();
  succeed(cudaEventSynchronize(legacy));
  succeed(cudaStreamQuery(cudaStreamPerThread));
}

__global__ void nothing() {}

void errors() {
  unsigned* words = deviceWords();
  cudaStream_t stream = newStream();
  cudaEvent_t event = record(stream);
  void* tooLarge = nullptr;
  expect(cudaMalloc(&tooLarge, size_t{1} << 40) == cudaErrorMemoryAllocation);
  expect(cudaMemsetAsync(words + 1, 0, sizeof(Words), stream) == cudaErrorInvalidValue);
  expect(cudaMemcpyAsync(words, pinnedWord(), 8, cudaMemcpyDefault, stream) == cudaErrorInvalidValue);
  gx::launch(nothing, 0, kThreads, stream);
  expect(cudaGetLastError() == cudaErrorInvalidConfiguration);
  succeed(cudaGetLastError());
  succeed(cudaSetDevice(1));
  gx::launch(nothing, 1, kThreads, stream);
  expect(cudaGetLastError() == cudaErrorInvalidResourceHandle);
  expect(cudaEventRecord(event, nullptr) == cudaErrorInvalidResourceHandle);
  succeed(cudaStreamDestroy(stream));
  expect(cudaStreamQuery(stream) == cudaErrorInvalidResourceHandle);
  succeed(cudaFree(words));
  expect(cudaFree(words) == cudaErrorInvalidValue && emulatorCount("deviceBytes") == 0);
}

void stickyFault() {
  static std::binary_semaphore never(0);
  cudaStream_t stream = newStream();
  holdUntil(never, stream);
  cudaEvent_t event = record(stream);
  const std::jthread breaker([] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    emulatorFault(0);
  });
  expect(cudaStreamSynchronize(stream) == cudaErrorIllegalAddress);
  expect(cudaEventQuery(event) == cudaErrorIllegalAddress);
  for (int time = 0; time < 2; ++time) expect(cudaGetLastError() == cudaErrorIllegalAddress);
  succeed(cudaSetDevice(1));
  scan(true);
}

/// Runs a kernel body that takes a thread's number and an allocation of kThreads words.
template <auto body>
void withWords() {
  run([words = deviceWords()] __device__(unsigned i) { body(i, words); });
}

void readFrom(const unsigned* source) {
  run([=, out = deviceWords()] __device__(unsigned i) { out[i] = *source; });
}

template <typename T>
T* freed(T* pointer, cudaError_t (*release)(void*)) {
  succeed(release(pointer));
  return pointer;
}

void touch(const volatile unsigned* word) { expect(*word == 0); }

struct Case {
  const char* name;
  const char* expectation;
  void (*body)();
};

constexpr auto kCases = std::to_array<Case>({
    {"block-scan", "ok", [] { scan(true); }},
    {"warp-exchange", "ok", [] { swapWithNeighbour(true); }},
    {"intrinsics", "ok", intrinsics},
    {"allowed-accesses", "ok", allowedAccesses},
    {"poison", "ok", poison},
    {"unordered-streams", "ok", [] { expect(staleReads(false) > 0); }},
    {"ordered-streams", "ok", [] { expect(staleReads(true) == 0); }},
    {"default-streams", "ok", defaultStreams},
    {"errors", "ok", errors},
    {"sticky-fault", "ok", stickyFault},
    {"exit-with-work-pending", "ok",
     [] {
       for (int i = 0; i < 1000; ++i) gx::launch(nothing, 100, kThreads, nullptr);
       std::this_thread::sleep_for(std::chrono::milliseconds(5));
     }},
    {"missing-syncthreads", "shared-memory race between warps", [] { scan(false); }},
    {"missing-syncwarp", "shared-memory race between lanes", [] { swapWithNeighbour(false); }},
    {"uninitialised-shared", "uninitialised shared read",
     withWords<[](unsigned i, unsigned* words) { words[i] = gx::sharedMemory<Words>()[i]; }>},
    {"shared-out-of-bounds", "shared memory out of bounds",
     withWords<[](unsigned i, unsigned*) { gx::sharedMemory<Words>().data()[i + 1] = i; }>},
    {"misaligned-word", "misaligned access",
     withWords<[](unsigned, unsigned* words) { *reinterpret_cast<uint64_t*>(words + 1) = 0; }>},
    {"misaligned-vector", "misaligned access", withWords<[](unsigned i, unsigned* words) {
       const uint4 vector = *reinterpret_cast<uint4*>(words + 2);
       words[i] = vector.x + vector.w;
     }>},
    {"read-out-of-bounds", "read out of bounds", withWords<[](unsigned i, unsigned* words) { words[i] = words[i + 1]; }>},
    {"write-out-of-bounds", "write out of bounds", withWords<[](unsigned i, unsigned* words) { *(words + i - 1) = i; }>},
    {"memcpy-out-of-bounds", "write out of bounds",
     withWords<[](unsigned i, unsigned* words) { std::memcpy(words + i, words, 12); }>},
    {"use-after-free", "use after free", [] { readFrom(freed(deviceWords(), cudaFree)); }},
    {"host-pointer", "host pointer in a kernel", [] { readFrom(std::vector<unsigned>(1).data()); }},
    {"other-device", "memory of another device",
     [] {
       const unsigned* words = deviceWords();
       succeed(cudaSetDevice(1));
       readFrom(words);
     }},
    {"divergent-barrier", "divergent barrier", withWords<[](unsigned i, unsigned*) {
       if (i != 40) __syncthreads();
     }>},
    {"divergent-ballot", "divergent warp operation", withWords<[](unsigned i, unsigned*) {
       if (i != 40) __ballot_sync(kAllLanes, 1);
     }>},
    {"partial-mask", "partial warp mask", withWords<[](unsigned, unsigned*) { __syncwarp(0xFFFF); }>},
    {"host-touches-device", "SIGSEGV",
     [] {
       unsigned* words = deviceWords();
       run([=] __device__(unsigned i) { words[i] = 0; });
       touch(words);
     }},
    {"host-touches-freed-pinned", "SIGSEGV", [] { touch(freed(pinnedWord(), cudaFreeHost)); }},
    {"host-function-awaits-other-stream", "a host function holds up the device", hostFunctionAwaitsOtherStream},
    {"blocking-on-main-thread", "blocking call on the main thread", [] { deviceWords(); }},
    {"blocking-on-progress-thread", "blocking call on the progress thread",
     [] {
       pthread_setname_np(pthread_self(), "gpu-exchange");
       cudaStreamSynchronize(nullptr);
     }},
});

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    for (const Case& test : kCases) std::printf("%s\t%s\n", test.name, test.expectation);
    return 0;
  }
  const std::string_view name = argv[1];
  const auto* test = std::ranges::find(kCases, name, &Case::name);
  expect(test != kCases.end());
  const rlimit noCoreFiles{};
  setrlimit(RLIMIT_CORE, &noCoreFiles);
  if (name == "blocking-on-main-thread") {
    test->body();
  } else {
    std::thread(test->body).join();
  }
}
