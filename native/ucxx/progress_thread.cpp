#include "ucxx/progress_thread.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>
#include <string_view>
#include <utility>

#include "common/limits.hpp"
#include "memory/device.hpp"
#include "ucxx/logged_errors.hpp"
#include "ucxx/verbs_events.hpp"

namespace gx {
namespace {

/// Stands for the command queue in the epoll set. Link numbers start at 1.
constexpr uint32_t kWakeUp = 0;
/// A worker cannot be armed while its peer's shared-memory queue is full, or while it moves device memory, so it is
/// polled. The naps in between leave the core to threads that have work, and are shorter than the queue takes to drain.
constexpr auto kNap = std::chrono::microseconds(20);
/// After this long, naps give way to pauses that grow with the wait, so that a stopped peer costs next to nothing.
constexpr auto kNapTime = std::chrono::milliseconds(2);
constexpr int64_t kWaitPerPause = 16;
constexpr int64_t kLongestPause = 16;
/// While a TCP connection awaits the peer's answer, its worker can be armed, and wakes at once with nothing to do.
/// After so many such wake-ups in a row, the links are not watched for a pause.
constexpr int64_t kFalseAlarms = 32;
/// A worker takes tens of milliseconds to make, and a whole cluster may ask for one at once. So after this long, the
/// links and heartbeats get a turn before the next command.
constexpr auto kCommandTime = std::chrono::milliseconds(5);
/// More than a dead peer can have left in a socket or a shared-memory queue.
constexpr int kDrainTurns = 1024;
/// Far longer than a copy takes. UCX never reports the end of one on a device that has faulted.
constexpr auto kCopyTime = std::chrono::seconds(3);

/// For UCX's own thread, and the files that UCX and its libraries read while they make a worker.
constexpr int kPassingDescriptors = 8;

void watch(const Descriptor& epoll, int descriptor, uint32_t id) {
  epoll_event interest{.events = EPOLLIN, .data = {.u32 = id}};
  if (epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &interest) != 0) {
    throw Error("LIMIT_EXCEEDED", "could not watch a descriptor: " + std::system_category().message(errno));
  }
}

Event::Type failureType(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool isLimit = ours != nullptr && ours->code() == std::string_view("LIMIT_EXCEEDED");
  return isLimit ? Event::Type::Exhausted : Event::Type::Failed;
}

int pauseAfter(int64_t wait) { return static_cast<int>(std::clamp<int64_t>(wait / kWaitPerPause, 1, kLongestPause)); }

template <typename Use>
void failOnError(Link& link, const Use& use) {
  if (link.hasFailed()) return;
  const LoggedErrors log;
  try {
    use(link);
    // Some failures, such as memory that cannot be attached, are only logged, and leave transfers waiting for ever.
    if (!log.first().empty()) link.fail(log.first());
  } catch (const std::exception& error) {
    link.fail(log.explain(error.what()), failureType(error));
  }
}

}  // namespace

ProgressThread::ProgressThread(std::function<void()> notify)
    : notify_(std::move(notify)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wakeUp_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  watch(epoll_, wakeUp_.get(), kWakeUp);
  thread_ = std::thread([this] { run(); });
  exitHook_.emplace([this] {
    isExiting_ = true;
    stop();
    return finished_.get_future();
  });
}

ProgressThread::~ProgressThread() {
  stop();
  thread_.join();
}

void ProgressThread::stop() {
  submit([this] { stopping_ = true; });
}

void ProgressThread::openLink(uint32_t id, Settings settings, const Device* device) {
  submit([this, id, settings = std::move(settings), device] {
    if (isExiting_) return;
    const LoggedErrors log;
    try {
      UcxDescriptors::reserve(kPassingDescriptors);
      requireAddressSpace();
      if (!asyncThread_) asyncThread_.emplace();
      // UCX learns from it which network cards are near, and needs it to map a peer's memory.
      if (device != nullptr) device->makeCurrent();
      // Linux would add up to 50 µs to each nap, which is longer than a GPU takes to copy a body.
      if (device != nullptr) prctl(PR_SET_TIMERSLACK, 1UL);
      ucxx::Context& context = contextFor(settings);
      // The thread and the context keep some.
      UcxDescriptors::reserve(kPassingDescriptors);
      auto link = std::make_unique<Link>(id, context, events_);
      watch(epoll_, link->descriptor(), id);
      links_[id] = std::move(link);
      awake_.insert(id);
    } catch (const std::exception& error) {
      events_.push_back({failureType(error), id, 0, log.explain(error.what())});
    }
  });
}

void ProgressThread::withLink(uint32_t id, std::function<void(Link&)> use) {
  submit([this, id, use = std::move(use)] {
    if (const auto link = links_.find(id); link != links_.end()) {
      failOnError(*link->second, use);
      awake_.insert(id);
    }
  });
}

void ProgressThread::closeLink(uint32_t id) {
  submit([this, id] {
    const auto entry = links_.extract(id);
    if (!entry) return events_.push_back({Event::Type::Closed, id, 0, {}});
    failOnError(*entry.mapped(), [](Link& link) {
      for (int turn = 0; turn < kDrainTurns && link.progress(); ++turn) {
      }
    });
    startClosing(id, std::move(entry.mapped()));
    finishClosing();
  });
}

void ProgressThread::startClosing(uint32_t id, std::unique_ptr<Link> link) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, link->descriptor(), nullptr);
  link->close();
  closing_.push_back({id, std::move(link), std::chrono::steady_clock::now() + kCopyTime});
}

void ProgressThread::finishClosing() {
  closing_.remove_if([this](Closing& entry) {
    if (!entry.link->drain() && std::chrono::steady_clock::now() < entry.deadline) return false;
    entry.link.reset();
    events_.push_back({Event::Type::Closed, entry.id, 0, {}});
    return true;
  });
}

void ProgressThread::startHeartbeat(uint32_t id, int socket, std::chrono::milliseconds interval) {
  // Duplicated now, since the caller may close its own before the command runs.
  submit([this, id, interval, duplicate = std::make_shared<Descriptor>(fcntl(socket, F_DUPFD_CLOEXEC, 0))] {
    heartbeats_.start(id, duplicate, interval);
  });
}

void ProgressThread::stopHeartbeat(uint32_t id) {
  submit([this, id] { heartbeats_.stop(id); });
}

std::vector<Event> ProgressThread::takeEvents() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(published_, {});
}

void ProgressThread::submit(Command command) {
  std::unique_lock lock(mutex_);
  commands_.push_back(std::move(command));
  if (commands_.size() > 1) return;
  lock.unlock();
  eventfd_write(wakeUp_.get(), 1);
}

void ProgressThread::run() {
  pthread_setname_np(pthread_self(), "gpu-exchange");
  auto lastWork = std::chrono::steady_clock::now();
  int64_t falseAlarms = 0;
  while (!stopping_) {
    const bool worked = progressLinks();
    finishClosing();
    publishEvents();
    heartbeats_.sendDue();

    const auto now = std::chrono::steady_clock::now();
    if (worked) {
      lastWork = now;
      falseAlarms = 0;
    }
    if (!due_.empty()) {
      wait(0);
    } else if (awake_.empty() && closing_.empty()) {
      if (falseAlarms >= kFalseAlarms) awaitCommand(pauseAfter(falseAlarms));
      wait(heartbeats_.timeUntilDue());
      falseAlarms = awake_.empty() ? 0 : falseAlarms + 1;
      lastWork = std::chrono::steady_clock::now();
    } else if (now - lastWork > kNapTime) {
      const int64_t waited = std::chrono::duration_cast<std::chrono::milliseconds>(now - lastWork).count();
      wait(pauseAfter(waited));
    } else {
      if (now - lastWork > kNap) std::this_thread::sleep_for(kNap);
      wait(0);
    }
    runCommands();
  }
  for (auto& [id, link] : std::exchange(links_, {})) startClosing(id, std::move(link));
  for (finishClosing(); !closing_.empty(); finishClosing()) std::this_thread::sleep_for(kNap);
  asyncThread_.reset();
  contexts_.clear();
  finished_.set_value_at_thread_exit();
}

void ProgressThread::runCommands() {
  std::unique_lock lock(mutex_);
  std::ranges::move(commands_, std::back_inserter(due_));
  commands_.clear();
  lock.unlock();
  const auto limit = std::chrono::steady_clock::now() + kCommandTime;
  while (!due_.empty()) {
    due_.front()();
    due_.pop_front();
    if (std::chrono::steady_clock::now() > limit) break;
  }
}

bool ProgressThread::progressLinks() {
  bool worked = false;
  std::erase_if(awake_, [&](uint32_t id) {
    const auto entry = links_.find(id);
    if (entry == links_.end()) return true;
    Link& link = *entry->second;
    bool armed = false;
    failOnError(link, [&](Link&) {
      const bool progressed = link.progress();
      worked |= progressed;
      armed = !progressed && link.arm();
    });
    // A failed link's descriptor may stay readable until JavaScript closes it.
    if (link.hasFailed()) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, link.descriptor(), nullptr);
    return armed || link.hasFailed();
  });
  return worked;
}

void ProgressThread::publishEvents() {
  if (events_.empty()) return;
  std::unique_lock lock(mutex_);
  const bool wasEmpty = published_.empty();
  std::ranges::move(events_, std::back_inserter(published_));
  lock.unlock();
  events_.clear();
  if (wasEmpty) notify_();
}

void ProgressThread::wait(int timeout) {
  std::array<epoll_event, 64> ready{};
  const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), timeout);
  for (int i = 0; i < count; ++i) {
    if (const uint32_t id = ready[i].data.u32; id != kWakeUp) {
      awake_.insert(id);
    } else {
      eventfd_t ignored = 0;
      eventfd_read(wakeUp_.get(), &ignored);
    }
  }
}

void ProgressThread::awaitCommand(int timeout) {
  pollfd queue{.fd = wakeUp_.get(), .events = POLLIN, .revents = 0};
  poll(&queue, 1, timeout);
}

ucxx::Context& ProgressThread::contextFor(const Settings& settings) {
  std::shared_ptr<ucxx::Context>& context = contexts_[settings];
  if (!context) {
    context = ucxx::contextBuilder(UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP)
                  .configMap({settings.begin(), settings.end()})
                  .build();
    dropRepeatedVerbsEvents();
  }
  return *context;
}

}  // namespace gx
