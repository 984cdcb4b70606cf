#include "ucxx/exit_hook.hpp"

#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace gx {
namespace {

constexpr auto kPatience = std::chrono::seconds(5);

struct Hooks {
  std::mutex mutex;
  std::map<const ExitHook*, std::function<std::future<void>()>> due;
};

Hooks& hooks() {
  // Never destroyed: other threads may still close communicators while the process exits.
  static auto* const all = new Hooks();
  return *all;
}

void runHooks() {
  const std::scoped_lock lock(hooks().mutex);
  std::vector<std::future<void>> stopped;
  for (const auto& [hook, stop] : std::exchange(hooks().due, {})) stopped.push_back(stop());
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (const std::future<void>& thread : stopped) thread.wait_until(deadline);
}

}  // namespace

ExitHook::ExitHook(std::function<std::future<void>()> stop) {
  // Handlers run last first, so this one precedes CUDA's, and all of them precede any library's destructors.
  [[maybe_unused]] static const int registered = std::atexit(runHooks);
  const std::scoped_lock lock(hooks().mutex);
  hooks().due.emplace(this, std::move(stop));
}

ExitHook::~ExitHook() {
  const std::scoped_lock lock(hooks().mutex);
  hooks().due.erase(this);
}

}  // namespace gx
