#include "ucxx/async_thread.hpp"

#include <pthread.h>
#include <sys/eventfd.h>
#include <ucs/async/async_fwd.h>
#include <ucxx/utils/ucx.h>

#include <future>
#include <memory>
#include <utility>

#include "common/limits.hpp"
#include "ucxx/imports.hpp"

namespace gx {
namespace {

/// A thread that has been started, and waits to be given its work.
class Standby {
 public:
  using Work = std::pair<void* (*)(void*), void*>;

  Standby() {
    auto work = std::make_unique<std::future<Work>>(work_.get_future());
    if (pthread_create(&thread_, nullptr, run, work.get()) != 0) throw noThread();
    std::ignore = work.release();
  }
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;
  ~Standby() {
    if (!isTaken_) pthread_join(take({[](void*) -> void* { return nullptr; }, nullptr}), nullptr);
  }

  /// The caller must join the thread.
  pthread_t take(Work work) {
    isTaken_ = true;
    work_.set_value(work);
    return thread_;
  }

 private:
  static void* run(void* work) {
    const auto [function, argument] = std::unique_ptr<std::future<Work>>(static_cast<std::future<Work>*>(work))->get();
    return function(argument);
  }

  std::promise<Work> work_;
  pthread_t thread_{};
  bool isTaken_ = false;
};

thread_local Standby* standby = nullptr;

int startThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*), void* argument) {
  if (standby == nullptr) return pthread_create(thread, attributes, function, argument);
  *thread = std::exchange(standby, nullptr)->take({function, argument});
  return 0;
}

}  // namespace

UcxAsyncThread::UcxAsyncThread() : watched_(eventfd(0, EFD_CLOEXEC)) {
  redirectImports({"libucs.so"}, {{"pthread_create", startThread}});
  Standby ready;
  standby = &ready;
  const ucs_status_t status = ucs_async_set_event_handler(
      UCS_ASYNC_MODE_THREAD_SPINLOCK, watched_.get(), UCS_EVENT_SET_EVREAD, [](int, ucs_event_set_types_t, void*) {},
      nullptr, nullptr);
  standby = nullptr;
  ucxx::utils::ucsErrorThrow(status);
}

UcxAsyncThread::~UcxAsyncThread() { ucs_async_remove_handler(watched_.get(), 1); }

}  // namespace gx
