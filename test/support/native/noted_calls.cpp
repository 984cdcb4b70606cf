// Preloaded, this prints the name of the thread that releases something of UCX's, or changes the environment in place.
#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <cstdio>

namespace {

template <typename Result = void, typename... Arguments>
Result noteAndCall(const char* library, const char* function, Arguments... arguments) {
  std::array<char, 16> thread{};
  pthread_getname_np(pthread_self(), thread.data(), thread.size());
  std::printf("%s on %s\n", function, thread.data());
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(dlopen(library, RTLD_NOW | RTLD_NOLOAD), function))(
      arguments...);
}

constexpr const char* kUcp = "libucp.so.0";
constexpr const char* kLibc = "libc.so.6";

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
void ucp_request_free(void* request) { noteAndCall(kUcp, __func__, request); }
void ucp_request_cancel(void* worker, void* request) { noteAndCall(kUcp, __func__, worker, request); }
void ucp_worker_release_address(void* worker, void* address) { noteAndCall(kUcp, __func__, worker, address); }
void ucp_worker_destroy(void* worker) { noteAndCall(kUcp, __func__, worker); }
void ucp_cleanup(void* context) { noteAndCall(kUcp, __func__, context); }
int setenv(const char* name, const char* value, int replace) {
  return noteAndCall<int>(kLibc, __func__, name, value, replace);
}
int unsetenv(const char* name) { return noteAndCall<int>(kLibc, __func__, name); }
int putenv(char* entry) { return noteAndCall<int>(kLibc, __func__, entry); }
}
#pragma GCC visibility pop
