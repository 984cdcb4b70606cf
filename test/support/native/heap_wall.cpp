// Loading this maps a page where the heap would grow next, as V8's code range sometimes is.
#include <napi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace {

uintptr_t heapEnd() { return reinterpret_cast<uintptr_t>(sbrk(0)); }

Napi::Object init(Napi::Env env, Napi::Object exports) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  void* wall = reinterpret_cast<void*>((heapEnd() + page - 1) / page * page);
  // If this fails, something is there already.
  mmap(wall, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  exports["heapEnd"] = Napi::Function::New(env, [](const Napi::CallbackInfo& info) -> Napi::Value {
    return Napi::Number::New(info.Env(), static_cast<double>(heapEnd()));
  });
  return exports;
}

}  // namespace

NODE_API_MODULE(heap_wall, init)
