#include "streams.hpp"

#include <pthread.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace gx::emulator {
namespace {

using Clock = std::chrono::steady_clock;

bool isReached(const Mark& mark) { return !mark.stream || mark.stream->finished >= mark.count; }

bool waitForEachOther(const Stream& a, const Stream& b) {
  return a.device == b.device && a.kind != b.kind && a.kind != Stream::Kind::NonBlocking &&
         b.kind != Stream::Kind::NonBlocking;
}

void hurry(const Mark& mark) {
  if (isReached(mark)) return;
  Stream& stream = *mark.stream;
  const uint64_t started = stream.queued - stream.waiting.size();
  while (stream.hurried < mark.count) {
    const uint64_t number = stream.hurried++;
    if (number < started) continue;
    Operation& operation = stream.waiting[number - started];
    operation.due = {};
    for (const Mark& earlier : operation.after) hurry(earlier);
  }
}

}  // namespace

Scheduler::Scheduler() {
  std::thread([this] { run(); }).detach();
}

Mark Scheduler::enqueue(const StreamRef& stream, Operation operation) {
  const std::scoped_lock lock(mutex_);
  if (faulted_.contains(stream->device)) return {stream, stream->queued};
  bool overlaps = false;
  for (const StreamRef& other : busy_) {
    if (waitForEachOther(*stream, *other)) operation.after.push_back({other, other->queued});
    overlaps |= other != stream && other->lastKernel > other->finished;
  }
  if (operation.kind == Operation::Kind::Kernel) {
    stream->lastKernel = stream->queued + 1;
    ++counters.launches;
    counters.overlaps += overlaps;
  }
  const double lag = lag_ >= 0 ? lag_ : std::uniform_real_distribution(0.0, 1.0)(random_);
  operation.due = Clock::now() + std::chrono::microseconds(static_cast<int64_t>(lag * 1000));
  if (stream->queued == stream->finished) {
    busy_.push_back(stream);
    workChanged_.notify_one();
  }
  stream->waiting.push_back(std::move(operation));
  return {stream, ++stream->queued};
}

Mark Scheduler::end(const StreamRef& stream) {
  const std::scoped_lock lock(mutex_);
  return {stream, stream->queued};
}

bool Scheduler::reached(const Mark& mark) {
  const std::scoped_lock lock(mutex_);
  return isReached(mark);
}

void Scheduler::wait(const Mark& mark) {
  std::unique_lock lock(mutex_);
  hurry(mark);
  workChanged_.notify_one();
  progressed_.wait(lock, [&] { return isReached(mark) || faulted_.contains(mark.stream->device); });
}

void Scheduler::waitForAll() {
  std::vector<Mark> ends;
  std::unique_lock lock(mutex_);
  for (const StreamRef& stream : busy_) hurry(ends.emplace_back(stream, stream->queued));
  lock.unlock();
  for (const Mark& mark : ends) wait(mark);
}

void Scheduler::fault(int device) {
  const std::scoped_lock lock(mutex_);
  faulted_.insert(device);
  std::erase_if(busy_, [&](const StreamRef& stream) {
    if (stream->device != device) return false;
    stream->waiting.clear();
    stream->finished = stream->queued;
    return true;
  });
  workChanged_.notify_one();
  progressed_.notify_all();
}

bool Scheduler::hasFaulted(int device) {
  const std::scoped_lock lock(mutex_);
  return faulted_.contains(device);
}

void Scheduler::run() {
  pthread_setname_np(pthread_self(), "cuda-emulator");
  std::unique_lock lock(mutex_);
  while (true) {
    const auto now = Clock::now();
    auto wakeUp = now + std::chrono::hours(1);
    std::vector<StreamRef> runnable;
    for (const StreamRef& stream : busy_) {
      if (stream->running || !std::ranges::all_of(stream->waiting.front().after, isReached)) continue;
      wakeUp = std::min(wakeUp, stream->waiting.front().due);
      if (stream->waiting.front().due <= now) runnable.push_back(stream);
    }
    if (runnable.empty()) {
      workChanged_.wait_until(lock, wakeUp);
    } else {
      start(runnable[random_() % runnable.size()], lock);
    }
  }
}

void Scheduler::start(const StreamRef& stream, std::unique_lock<std::mutex>& lock) {
  Operation operation = std::move(stream->waiting.front());
  stream->waiting.pop_front();
  stream->running = true;
  auto perform = [this, stream, work = std::move(operation.work)]() mutable {
    // Lets go of the memory that it holds before anyone hears that it is done.
    std::exchange(work, nullptr)();
    finish(stream);
  };
  lock.unlock();
  if (operation.kind == Operation::Kind::Occupation) {
    std::thread(std::move(perform)).detach();
  } else {
    perform();
  }
  lock.lock();
}

void Scheduler::finish(const StreamRef& stream) {
  const std::scoped_lock lock(mutex_);
  if (faulted_.contains(stream->device)) return;
  stream->running = false;
  if (++stream->finished == stream->queued) std::erase(busy_, stream);
  workChanged_.notify_one();
  if (stream->finished <= stream->hurried) progressed_.notify_all();
}

}  // namespace gx::emulator
