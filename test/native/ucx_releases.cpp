// Preloaded, this prints the name of the thread each time that something of UCX's is released.
#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <cstdio>

namespace {

template <typename... Arguments>
void noteAndCall(const char* function, Arguments... arguments) {
  std::array<char, 16> thread{};
  pthread_getname_np(pthread_self(), thread.data(), thread.size());
  std::printf("%s on %s\n", function, thread.data());
  void* ucp = dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD);
  reinterpret_cast<void (*)(Arguments...)>(dlsym(ucp, function))(arguments...);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
void ucp_request_free(void* request) { noteAndCall(__func__, request); }
void ucp_request_cancel(void* worker, void* request) { noteAndCall(__func__, worker, request); }
void ucp_worker_release_address(void* worker, void* address) { noteAndCall(__func__, worker, address); }
void ucp_worker_destroy(void* worker) { noteAndCall(__func__, worker); }
void ucp_cleanup(void* context) { noteAndCall(__func__, context); }
}
#pragma GCC visibility pop
