// Loads UCX before the main addon does, with settings that UCX reads only from the environment, as it loads.
// This is native because a worker thread's process.env is not the real environment.
#include <dlfcn.h>
#include <napi.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr int kLoadFlags = RTLD_NOW | RTLD_NODELETE;

constexpr std::array<const char*, 5> kSettings{
    // Leaves SIGHUP, and the faults that WebAssembly relies on, to Node.
    "UCX_DEBUG_SIGNO=0",
    "UCX_HANDLE_ERRORS=none",
    // This cache can mistake device memory for host memory.
    "UCX_MEMTYPE_CACHE=n",
    // Standard output belongs to the program, and a lost peer is reported as an error, not as warnings.
    "UCX_LOG_FILE=stderr",
    "UCX_LOG_LEVEL=error",
};

using Entries = std::vector<const char*>;

bool isSet(std::string_view entry) {
  return std::getenv(std::string(entry.substr(0, entry.find('='))).c_str()) != nullptr;
}

/// Replaces the environment with a copy, which is never freed. setenv() would free the list under another thread's
/// getenv().
void changeEnvironment(const Entries& added, const Entries& removed) {
  static auto* const copies = new std::list<Entries>();
  Entries& copy = copies->emplace_back();
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::ranges::find(removed, *entry) == removed.end()) copy.push_back(*entry);
  }
  copy.insert(copy.end(), added.begin(), added.end());
  copy.push_back(nullptr);
  std::atomic_ref(environ).store(const_cast<char**>(copy.data()));
}

/// The process's own data limit.
rlimit usualLimit;

/// Goes by the limit, not by a flag: fork() copies limits before memory, so the two may disagree in a child.
void restoreLimit() {
  rlimit current{};
  if (getrlimit(RLIMIT_DATA, &current) == 0 && current.rlim_cur == 0) setrlimit(RLIMIT_DATA, &usualLimit);
}

/// As they load, UCX's memory hooks test themselves: they grow the heap by a page, and shrink it again even if that
/// failed. V8 now and then maps its code right behind the heap, which would so lose a page that is in use. Under a data
/// limit of exactly 0, Linux moves the heap's end neither way but still maps memory, and malloc makes do with that.
void* loadWithHeapFixed(const std::string& path) {
  getrlimit(RLIMIT_DATA, &usualLimit);
  // Another thread may start a child meanwhile.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, restoreLimit);
  const rlimit none{0, usualLimit.rlim_max};
  setrlimit(RLIMIT_DATA, &none);
  void* library = dlopen(path.c_str(), kLoadFlags);
  restoreLimit();
  return library;
}

Napi::Value describe(Napi::Env env, void* library) {
  const auto get = reinterpret_cast<const char* (*)()>(dlsym(library, "ucp_get_version_string"));
  if (get == nullptr) throw Napi::Error::New(env, "it is not UCX's libucp");
  Dl_info where{};
  dladdr(reinterpret_cast<void*>(get), &where);
  Napi::Object result = Napi::Object::New(env);
  result["library"] = where.dli_fname;
  result["version"] = get();
  return result;
}

/// Takes the library's path and whether it is the bundled one, and returns where it lies and its version.
/// The user's own values win. Ours are taken out again, so that child processes do not inherit them.
Napi::Value load(const Napi::CallbackInfo& info) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string path = info[0].As<Napi::String>();
  if (void* loaded = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD)) return describe(info.Env(), loaded);
  Entries added(kSettings.begin(), kSettings.end());
  // Patching mmap costs 400 ms at load. But RDMA's registration cache depends on it.
  const bool mayHookMemory = !info[1].ToBoolean() || isSet("UCX_MEM_EVENTS");
  if (!mayHookMemory) added.push_back("UCX_MEM_EVENTS=n");
  std::erase_if(added, isSet);
  changeEnvironment(added, {});
  void* library = mayHookMemory ? loadWithHeapFixed(path) : dlopen(path.c_str(), kLoadFlags);
  changeEnvironment({}, added);
  if (library == nullptr) throw Napi::Error::New(info.Env(), dlerror());
  return describe(info.Env(), library);
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  exports["load"] = Napi::Function::New(env, load);
  return exports;
}

}  // namespace

NODE_API_MODULE(preload, init)
