// Runs queued work on one device thread, as late and as far out of step as CUDA's ordering rules allow.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "common.hpp"

namespace gx::emulator {

struct Stream;
using StreamRef = std::shared_ptr<Stream>;

/// The point at which a stream has finished its first `count` operations. Without a stream, it is already reached.
struct Mark {
  StreamRef stream;
  uint64_t count = 0;
};

// GCC warns of a field that an initialiser leaves out, unless it has a default.
// NOLINTBEGIN(readability-redundant-member-init)
struct Operation {
  enum class Kind : uint8_t { Plain, Kernel, Occupation };
  Kind kind = Kind::Plain;
  std::function<void()> work = [] {};
  std::vector<Mark> after{};
  std::chrono::steady_clock::time_point due{};
};

struct Stream {
  /// The legacy default stream and the blocking streams of its device wait for each other.
  enum class Kind : uint8_t { Legacy, Blocking, NonBlocking };
  const int device;
  const Kind kind;

  // The rest is the scheduler's, under its mutex. The numbers count operations since the stream was made.
  std::deque<Operation> waiting{};
  bool running = false;
  uint64_t queued = 0;
  uint64_t finished = 0;
  uint64_t hurried = 0;
  uint64_t lastKernel = 0;
};
// NOLINTEND(readability-redundant-member-init)

class Scheduler {
 public:
  Scheduler();

  Mark enqueue(const StreamRef& stream, Operation operation);
  Mark end(const StreamRef& stream);
  bool reached(const Mark& mark);
  /// Takes the lag off everything that the mark depends on. Returns early if its device fails.
  void wait(const Mark& mark);
  void waitForAll();

  void fault(int device);
  bool hasFaulted(int device);

 private:
  void run();
  void start(const StreamRef& stream, std::unique_lock<std::mutex>& lock);
  void finish(const StreamRef& stream);

  std::mutex mutex_;
  std::condition_variable workChanged_;
  std::condition_variable progressed_;
  /// The streams that have unfinished work.
  std::vector<StreamRef> busy_;
  std::set<int> faulted_;
  std::mt19937 random_ = seededRandom();
  /// In milliseconds; random if negative.
  double lag_ = setting("EMULATOR_LAG", -1);
};

}  // namespace gx::emulator
