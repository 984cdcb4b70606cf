// The runtime's calls on streams and events, and kernel launches.
#include <future>
#include <map>

#include "api.hpp"
#include "controls.hpp"
#include "grid.hpp"
#include "intrinsics.hpp"

using namespace gx::emulator;

namespace {

/// Handles are never reused, so a stale one is always an error.
template <typename Handle, typename Value>
class Handles {
 public:
  Handle add(Value value) {
    static constinit std::atomic<uintptr_t> next = 0x1000;
    const auto handle = reinterpret_cast<Handle>(next += 16);  // NOLINT(performance-no-int-to-ptr)
    const std::scoped_lock lock(mutex_);
    values_[handle] = std::move(value);
    return handle;
  }

  Value get(Handle handle) {
    const std::scoped_lock lock(mutex_);
    return find(handle)->second;
  }

  void set(Handle handle, Value value) {
    const std::scoped_lock lock(mutex_);
    find(handle)->second = std::move(value);
  }

  Value take(Handle handle) {
    const std::scoped_lock lock(mutex_);
    return std::move(values_.extract(find(handle)).mapped());
  }

 private:
  auto find(Handle handle) {
    const auto entry = values_.find(handle);
    require(entry != values_.end(), cudaErrorInvalidResourceHandle);
    return entry;
  }

  std::mutex mutex_;
  std::map<Handle, Value> values_;
};

struct Event {
  int device = 0;
  Mark recorded;
};

auto& streams() { return immortal<Handles<cudaStream_t, StreamRef>>(); }
auto& events() { return immortal<Handles<cudaEvent_t, Event>>(); }

/// One stream for each device.
template <Stream::Kind kind>
struct DefaultStreams : std::vector<StreamRef> {
  DefaultStreams() {
    for (int device = 0; device < deviceCount(); ++device) push_back(std::make_shared<Stream>(device, kind));
  }
};

StreamRef findStream(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    return immortal<DefaultStreams<Stream::Kind::Legacy>>()[currentDevice()];
  }
  if (handle != cudaStreamPerThread) return streams().get(handle);
  thread_local const DefaultStreams<Stream::Kind::Blocking> perThread;
  return perThread[currentDevice()];
}

Event endOf(cudaStream_t handle) {
  const StreamRef stream = streamOf(handle);
  return {stream->device, scheduler().end(stream)};
}

template <typename Find>
cudaError_t query(const Find& find) {
  bool reached = true;
  const cudaError_t error = runtimeCall([&] {
    const Event event = find();
    // A fault makes its device's marks count as reached, so it is looked for afterwards.
    reached = scheduler().reached(event.recorded);
    requireHealthy(event.device);
  });
  return error == cudaSuccess && !reached ? cudaErrorNotReady : error;
}

void synchronize(const char* call, const Event& event) {
  mayBlock(call);
  ++counters.hostWaits;
  scheduler().wait(event.recorded);
  requireHealthy(event.device);
}

}  // namespace

StreamRef gx::emulator::streamOf(cudaStream_t handle) {
  StreamRef stream = findStream(handle);
  requireHealthy(stream->device);
  return stream;
}

void gx::emulator::launch(void (*run)(const void*), const void* arguments, size_t size, unsigned blocks,
                          unsigned threads, cudaStream_t stream) {
  runtimeCall([&] {
    const StreamRef target = streamOf(stream);
    require(target->device == currentDevice(), cudaErrorInvalidResourceHandle);
    require(blocks > 0 && blocks <= INT32_MAX && threads > 0 && threads <= kMaxThreads, cudaErrorInvalidConfiguration);
    if (threads % kWarpSize != 0) die("a block of %u threads has a partial warp", threads);
    const auto* bytes = static_cast<const char*>(arguments);
    Kernel kernel{run, {bytes, bytes + size}, blocks, threads, target->device};
    scheduler().enqueue(target, {Operation::Kind::Kernel, [kernel = std::move(kernel)] { runGrid(kernel); }});
  });
}

/// Streams share hardware queues, so a host function may hold up any other work. Here it holds up all of it.
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  const auto work = [=] {
    const auto done = std::async(std::launch::async, [=] {
      thisThread.inHostFunction = true;
      fn(userData);
    });
    const std::chrono::duration<double, std::milli> patience(setting("EMULATOR_HOST_FUNCTION_TIME", 10'000));
    if (done.wait_for(patience) == std::future_status::timeout) die("%s", "a host function holds up the device");
  };
  return runtimeCall([&] { scheduler().enqueue(streamOf(stream), {.work = work}); });
}

cudaError_t emulatorOccupy(cudaStream_t stream, cudaHostFn_t work, void* argument) {
  return runtimeCall(
      [&] { scheduler().enqueue(streamOf(stream), {Operation::Kind::Occupation, [=] { work(argument); }}); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  const auto kind = (flags & cudaStreamNonBlocking) != 0 ? Stream::Kind::NonBlocking : Stream::Kind::Blocking;
  return runtimeCall([&] { *pStream = streams().add(std::make_shared<Stream>(currentDevice(), kind)); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtimeCall([&] { requireHealthy(streams().take(stream)->device); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query([&] { return endOf(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtimeCall([&] { synchronize("cudaStreamSynchronize", endOf(stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return runtimeCall([&] {
    const Event awaited = events().get(event);
    requireHealthy(awaited.device);
    scheduler().enqueue(streamOf(stream), {.after = {awaited.recorded}});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return runtimeCall([&] { *event = events().add({currentDevice(), {}}); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtimeCall([&] { requireHealthy(events().take(event).device); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtimeCall([&] {
    const StreamRef target = streamOf(stream);
    require(events().get(event).device == target->device, cudaErrorInvalidResourceHandle);
    events().set(event, {target->device, scheduler().enqueue(target, {})});
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query([&] { return events().get(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtimeCall([&] { synchronize("cudaEventSynchronize", events().get(event)); });
}
