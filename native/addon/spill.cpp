#include <algorithm>
#include <vector>

#include "addon/blocks.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/task.hpp"
#include "spill/extents.hpp"

namespace gx::addon {
namespace {

Napi::Value write(const Napi::CallbackInfo& info) {
  const auto given = info[2].As<Napi::Array>();
  std::vector<BufferRef> held;
  std::vector<Bytes> parts;
  for (uint32_t i = 0; i < given.Length(); ++i) {
    const Napi::Value part = given[i];
    if (part.IsNumber()) held.push_back(toBuffer(part));
    parts.push_back(part.IsNumber() ? Bytes(held.back()->data(), held.back()->size()) : toBytes(part));
  }
  return runInBackground(
      given,
      [file = static_cast<int>(toInteger(info[0])), offset = toInteger(info[1]), held = std::move(held),
       parts = std::move(parts)] { return writeExtents(file, offset, parts); },
      [](Napi::Env env, const std::vector<uint32_t>& checksums) {
        auto result = Napi::Uint32Array::New(env, checksums.size());
        std::ranges::copy(checksums, result.Data());
        return result;
      });
}

Napi::Value read(const Napi::CallbackInfo& info) {
  return runInBackground(
      Napi::Object::New(info.Env()),
      [file = static_cast<int>(toInteger(info[0])), offset = toInteger(info[1]), size = toInteger(info[2]),
       expected = static_cast<uint32_t>(toInteger(info[3]))] { return readExtent(file, offset, size, expected); },
      addBlock);
}

Napi::Value discard(const Napi::CallbackInfo& info) {
  return runInBackground(
      Napi::Object::New(info.Env()),
      [file = static_cast<int>(toInteger(info[0])), offset = toInteger(info[1]), size = toInteger(info[2])] {
        discardExtent(file, offset, size);
        return true;
      },
      [](Napi::Env env, bool) { return env.Undefined(); });
}

}  // namespace

void exportSpill(Napi::Env env, Napi::Object exports) {
  exports["writeExtents"] = exported(env, write);
  exports["readExtent"] = exported(env, read);
  exports["discardExtent"] = exported(env, discard);
}

}  // namespace gx::addon
