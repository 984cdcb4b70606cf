#include "memory/fence_watcher.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "memory/fence.hpp"

namespace gx {
namespace {

constexpr std::chrono::nanoseconds kShortestPause = std::chrono::microseconds(10);
constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(1);

}  // namespace

FenceWatcher::FenceWatcher(std::function<void()> notify) : notify_(std::move(notify)), thread_([this] { run(); }) {}

FenceWatcher::~FenceWatcher() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  changed_.notify_one();
  thread_.join();
}

void FenceWatcher::watch(int64_t ticket, Fences fences) {
  const std::scoped_lock lock(mutex_);
  added_.push_back({ticket, std::move(fences), Clock::now()});
  changed_.notify_one();
}

std::vector<FenceWatcher::News> FenceWatcher::takeEvents() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(news_, {});
}

void FenceWatcher::run() {
  pthread_setname_np(pthread_self(), "gpu-exchange-ev");
  // Linux would add up to 50 µs to each pause. The setting is this thread's alone, and 0 would mean the default.
  prctl(PR_SET_TIMERSLACK, 1UL);
  const auto isWanted = [this] { return stopping_ || !added_.empty(); };
  std::list<Watch> watches;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    watches.splice(watches.end(), added_);
    lock.unlock();
    const std::vector<News> news = poll(watches);
    lock.lock();
    if (news_.empty() && !news.empty()) notify_();
    news_.insert(news_.end(), news.begin(), news.end());

    if (watches.empty()) {
      changed_.wait(lock, isWanted);
    } else {
      // Pauses grow with the wait, so they add little to it, and a long one costs little.
      const std::chrono::nanoseconds waited = Clock::now() - watches.back().since;
      changed_.wait_for(lock, std::clamp(waited / 4, kShortestPause, kLongestPause), isWanted);
    }
  }
}

std::vector<FenceWatcher::News> FenceWatcher::poll(std::list<Watch>& watches) {
  std::vector<News> news;
  watches.remove_if([&news](const Watch& watch) {
    try {
      if (!std::ranges::all_of(watch.fences, &Fence::hasPassed)) return false;
      news.push_back({watch.ticket, {}});
    } catch (const Error& error) {
      news.push_back({watch.ticket, error.what()});
    }
    return true;
  });
  return news;
}

}  // namespace gx
