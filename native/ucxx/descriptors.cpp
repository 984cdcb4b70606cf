// UCX accepts connections on a thread of its own at any moment. Marking its descriptors afterwards would race with
// spawn(), and could not tell them from the program's. So its imports are redirected.
#include "ucxx/descriptors.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <list>
#include <mutex>
#include <thread>

#include "common/descriptor.hpp"
#include "ucxx/imports.hpp"

namespace gx {
namespace {

/// As many as a worker and its connections take.
constexpr size_t kSpares = 8;

struct Spares {
  std::mutex mutex;
  std::list<Descriptor> held;
  int users = 0;
};

Spares& spares() {
  // Never destroyed, since UCX's thread may outlive the destructors.
  static auto* const all = new Spares();
  return *all;
}

/// The result of `open`, which is negative on failure.
template <typename Open>
int withSpares(const Open& open) {
  int result = open();
  if (result >= 0 || !isOutOfDescriptors(errno)) return result;
  const std::scoped_lock lock(spares().mutex);
  while (result < 0 && isOutOfDescriptors(errno) && !spares().held.empty()) {
    spares().held.pop_back();
    result = open();
  }
  return result;
}

int openSocket(int domain, int type, int protocol) {
  return withSpares([=] { return socket(domain, type | SOCK_CLOEXEC, protocol); });
}

/// On any error but EAGAIN, UCX closes its listener and leaves the handler, which fails whoever gets that number next.
int acceptSocket(int listener, sockaddr* from, socklen_t* size) {
  const int result = withSpares([=] { return accept4(listener, from, size, SOCK_CLOEXEC); });
  if (result >= 0 || errno == EAGAIN) return result;
  // The listener stays readable, and UCX comes back at once.
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  errno = EAGAIN;
  return -1;
}

int openEpoll(int) {
  return withSpares([] { return epoll_create1(EPOLL_CLOEXEC); });
}

int openEvent(unsigned count, int flags) {
  return withSpares([=] { return eventfd(count, flags | EFD_CLOEXEC); });
}

int openTimer(int clock, int flags) {
  return withSpares([=] { return timerfd_create(clock, flags | TFD_CLOEXEC); });
}

int openPipe(int* ends) {
  return withSpares([=] { return pipe2(ends, O_CLOEXEC); });
}

/// `mode` is whatever the register holds unless a file is created, as in open() itself.
int openFile(const char* path, int flags, mode_t mode) {
  return withSpares([=] { return open(path, flags | O_CLOEXEC, mode); });
}

int openSharedMemory(const char* name, int flags, mode_t mode) {
  return withSpares([=] { return shm_open(name, flags, mode); });
}

/// UCXX reads UCX's settings back through tmpfile(), which knows no folder but /tmp. That may be read-only.
FILE* openScratchFile() {
  const int file = withSpares([] { return memfd_create("ucxx", MFD_CLOEXEC); });
  return file < 0 ? nullptr : fdopen(file, "w+");
}

}  // namespace

UcxDescriptors::UcxDescriptors() {
  redirectImports({"libucs.so", "libuct.so", "libucp.so", "libucxx.so"}, {{"socket", openSocket},
                                                                          {"accept", acceptSocket},
                                                                          {"epoll_create", openEpoll},
                                                                          {"eventfd", openEvent},
                                                                          {"timerfd_create", openTimer},
                                                                          {"pipe", openPipe},
                                                                          {"open", openFile},
                                                                          {"shm_open", openSharedMemory},
                                                                          {"tmpfile", openScratchFile}});
  const std::scoped_lock lock(spares().mutex);
  ++spares().users;
}

UcxDescriptors::~UcxDescriptors() {
  const std::scoped_lock lock(spares().mutex);
  if (--spares().users == 0) spares().held.clear();
}

void UcxDescriptors::reserve(int free) {
  const std::scoped_lock lock(spares().mutex);
  std::list<Descriptor> taken;
  while (spares().held.size() + taken.size() < kSpares + free) taken.emplace_back(eventfd(0, EFD_CLOEXEC));
  while (spares().held.size() < kSpares) spares().held.splice(spares().held.end(), taken, taken.begin());
}

}  // namespace gx
