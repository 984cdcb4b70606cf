#include "ucxx/verbs_events.hpp"

#include <dlfcn.h>

#include <cerrno>
#include <mutex>
#include <unordered_set>

#include "ucxx/imports.hpp"

namespace gx {
namespace {

/// The start of libibverbs' ibv_async_event, and its IBV_EVENT_QP_LAST_WQE_REACHED. The build has no need of its
/// headers.
struct AsyncEvent {
  void* queuePair;
  int type;
};
constexpr int kLastRequestReached = 16;

/// Null until a context has loaded it.
void* library() { return dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD); }

template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(library(), name));
}

struct Verbs {
  int (*getEvent)(void*, AsyncEvent*) = find<int(void*, AsyncEvent*)>("ibv_get_async_event");
  void (*acknowledge)(AsyncEvent*) = find<void(AsyncEvent*)>("ibv_ack_async_event");
  int (*destroy)(void*) = find<int(void*)>("ibv_destroy_qp");
  std::mutex mutex;
  /// The queue pairs whose end has been reported.
  std::unordered_set<void*> ended;
};

Verbs& verbs() {
  // Never destroyed, since UCX's thread may outlive the destructors.
  static auto* const all = new Verbs();
  return *all;
}

int getEvent(void* context, AsyncEvent* event) {
  if (const int result = verbs().getEvent(context, event); result != 0 || event->type != kLastRequestReached)
    return result;
  if (const std::scoped_lock lock(verbs().mutex); verbs().ended.insert(event->queuePair).second) return 0;
  verbs().acknowledge(event);
  errno = EAGAIN;
  return -1;
}

/// Forgotten only afterwards, since events may come until then.
int destroyQueuePair(void* queuePair) {
  const int result = verbs().destroy(queuePair);
  const std::scoped_lock lock(verbs().mutex);
  verbs().ended.erase(queuePair);
  return result;
}

}  // namespace

void dropRepeatedVerbsEvents() {
  if (library() == nullptr) return;
  redirectImports({"libuct_ib"}, {{"ibv_get_async_event", getEvent}, {"ibv_destroy_qp", destroyQueuePair}});
}

}  // namespace gx
