#pragma once

#include <functional>
#include <future>

namespace gx {

/// Stops a thread if the process exits while this exists. exit() runs none of Node's cleanup hooks, but it does run
/// UCX's destructors, which free what UCX's own thread goes on using for as long as a worker is left.
class ExitHook {
 public:
  /// `stop` must not block. What it returns is awaited for a few seconds at most, so a stuck thread cannot hang an
  /// exit.
  explicit ExitHook(std::function<std::future<void>()> stop);
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  ~ExitHook();
};

}  // namespace gx
