#pragma once

#include <ucxx/api.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <unordered_map>
#include <vector>

#include "common/descriptor.hpp"
#include "ucxx/async_thread.hpp"
#include "ucxx/descriptors.hpp"
#include "ucxx/event.hpp"
#include "ucxx/exit_hook.hpp"
#include "ucxx/heartbeats.hpp"
#include "ucxx/link.hpp"

namespace gx {

/// The one thread that touches a communicator's UCX objects. Commands run in the order in which they were given, and
/// events come back in batches. It sleeps whenever every link is idle. It also sends the heartbeats, so that they
/// go on while JavaScript is busy and stop if this thread is stuck.
class ProgressThread {
 public:
  using Settings = std::map<std::string, std::string>;

  /// `notify` is called from the thread when takeEvents() has something new.
  explicit ProgressThread(std::function<void()> notify);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  /// Runs the commands that are left, closes every link and joins the thread.
  ~ProgressThread();

  /// `device` is null for a link that only ever carries host memory.
  void openLink(uint32_t id, Settings settings, const Device* device);
  /// An exception from `use` fails the link. Nothing is run on a link that has failed.
  void withLink(uint32_t id, std::function<void(Link&)> use);
  /// Frames that have already arrived are reported first. The link lingers while a GPU copies for it.
  void closeLink(uint32_t id);

  /// Keeps a duplicate of `socket`, and so keeps the connection open, until the heartbeat is stopped.
  void startHeartbeat(uint32_t id, int socket, std::chrono::milliseconds interval);
  void stopHeartbeat(uint32_t id);

  std::vector<Event> takeEvents();

 private:
  using Command = std::function<void()>;

  struct Closing {
    uint32_t id;
    std::unique_ptr<Link> link;
    std::chrono::steady_clock::time_point deadline;
  };

  void submit(Command command);
  void stop();
  void run();
  void runCommands();
  bool progressLinks();
  void startClosing(uint32_t id, std::unique_ptr<Link> link);
  void finishClosing();
  void publishEvents();
  void wait(int timeout);
  void awaitCommand(int timeout);
  ucxx::Context& contextFor(const Settings& settings);

  std::function<void()> notify_;
  UcxDescriptors descriptors_;
  Descriptor epoll_;
  Descriptor wakeUp_;

  /// Last words are still sent, but no more workers are made, which could take seconds.
  std::atomic<bool> isExiting_ = false;
  std::mutex mutex_;
  std::vector<Command> commands_;
  std::vector<Event> published_;

  // Only the thread touches these.
  std::deque<Command> due_;
  std::vector<Event> events_;
  std::optional<UcxAsyncThread> asyncThread_;
  std::map<Settings, std::shared_ptr<ucxx::Context>> contexts_;
  std::unordered_map<uint32_t, std::unique_ptr<Link>> links_;
  /// The links that are not armed.
  std::set<uint32_t> awake_;
  std::list<Closing> closing_;
  Heartbeats heartbeats_;
  bool stopping_ = false;

  std::promise<void> finished_;
  std::thread thread_;
  std::optional<ExitHook> exitHook_;
};

}  // namespace gx
