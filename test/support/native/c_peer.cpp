// Lets a test build and take apart Arrow's C structs by itself: all that JavaScript lacks is pointers to follow.
#include <napi.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <thread>

namespace {

using Call = const Napi::CallbackInfo&;
using Release = void (*)(void**);

/// In words. Both structs have their private data right after the callback.
constexpr size_t kArrayRelease = 8;
constexpr size_t kSchemaRelease = 7;

Napi::FunctionReference listener;

void** addressAt(Call call, size_t index) {
  bool lossless = false;
  return std::bit_cast<void**>(call[index].As<Napi::BigInt>().Uint64Value(&lossless));
}

template <size_t Slot>
void reportRelease(void** words) {
  words[Slot] = nullptr;
  listener.Call({Napi::BigInt::New(listener.Env(), std::bit_cast<uint64_t>(words[Slot + 1]))});
}

/// Sets the function that hears the private data of each struct that is released through our two callbacks.
void onRelease(Call call) {
  listener = Napi::Persistent(call[0].As<Napi::Function>());
  listener.SuppressDestruct();
}

Napi::Value peek(Call call) {
  return Napi::Buffer<char>::Copy(call.Env(), reinterpret_cast<const char*>(addressAt(call, 0)),
                                  call[1].As<Napi::Number>().Int64Value());
}

/// Copies a Uint8Array to an address.
void poke(Call call) {
  const auto bytes = call[1].As<Napi::Uint8Array>();
  std::copy_n(bytes.Data(), bytes.ByteLength(), reinterpret_cast<uint8_t*>(addressAt(call, 0)));
}

template <size_t Slot>
void releaseOnAnotherThread(Call call) {
  void** words = addressAt(call, 0);
  std::thread(std::bit_cast<Release>(words[Slot]), words).join();
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  const auto add = [&](const char* name, auto function) { exports[name] = Napi::Function::New(env, function, name); };
  add("onRelease", onRelease);
  add("peek", peek);
  add("poke", poke);
  add("releaseArray", releaseOnAnotherThread<kArrayRelease>);
  add("releaseSchema", releaseOnAnotherThread<kSchemaRelease>);
  exports["arrayCallback"] = Napi::BigInt::New(env, std::bit_cast<uint64_t>(&reportRelease<kArrayRelease>));
  exports["schemaCallback"] = Napi::BigInt::New(env, std::bit_cast<uint64_t>(&reportRelease<kSchemaRelease>));
  return exports;
}

}  // namespace

NODE_API_MODULE(c_peer, init)
