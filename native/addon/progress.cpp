#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "addon/background.hpp"
#include "addon/blocks.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "memory/device.hpp"
#include "memory/host_pool.hpp"
#include "ucxx/progress_thread.hpp"

namespace gx::addon {
namespace {

using Progress = Background<ProgressThread>;

uint32_t linkOf(const Napi::CallbackInfo& info) { return static_cast<uint32_t>(toInteger(info[1])); }

void withLink(const Napi::CallbackInfo& info, std::function<void(Link&)> use) {
  Progress::of(info).thread().withLink(linkOf(info), std::move(use));
}

void stopProgress(const Napi::CallbackInfo& info) { Progress::of(info).stop(); }

/// Three values for each event: its type, its link, and its transfer or its bytes.
Napi::Value takeEvents(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  Napi::Array values = Napi::Array::New(env);
  uint32_t next = 0;
  for (const Event& event : Progress::of(info).takeEvents()) {
    values[next++] = static_cast<double>(event.type);
    values[next++] = static_cast<double>(event.link);
    if (event.type == Event::Type::Transferred) {
      values[next++] = static_cast<double>(event.transfer);
    } else {
      values[next++] = Napi::Buffer<char>::Copy(env, event.bytes.data(), event.bytes.size());
    }
  }
  return values;
}

void openLink(const Napi::CallbackInfo& info) {
  ProgressThread::Settings settings;
  for (const auto& [name, value] : info[2].As<Napi::Object>()) {
    settings[name.As<Napi::String>()] = static_cast<Napi::Value>(value).As<Napi::String>();
  }
  const Device* device = info[3].IsNumber() ? &toDevice(info[3]) : nullptr;
  Progress::of(info).thread().openLink(linkOf(info), std::move(settings), device);
}

void closeLink(const Napi::CallbackInfo& info) { Progress::of(info).thread().closeLink(linkOf(info)); }

void connectLink(const Napi::CallbackInfo& info) {
  const Bytes bytes = toBytes(info[2]);
  withLink(info, [address = std::string(bytes.begin(), bytes.end())](Link& link) { link.connect(address); });
}

void expectTrial(const Napi::CallbackInfo& info) {
  const auto given = info[3].As<Napi::Array>();
  std::vector<size_t> sizes(given.Length());
  for (uint32_t i = 0; i < sizes.size(); ++i) sizes[i] = static_cast<size_t>(toInteger(given.Get(i)));
  withLink(info, [device = &toDevice(info[2]), sizes](Link& link) { link.expectTrial(*device, sizes); });
}

void sendTrial(const Napi::CallbackInfo& info) { withLink(info, &Link::sendTrial); }

void sendFrame(const Napi::CallbackInfo& info) {
  const Bytes bytes = toBytes(info[2]);
  BufferRef frame = hostPool().allocate(bytes.size());
  std::ranges::copy(bytes, frame->data());
  withLink(info, [frame = std::move(frame)](Link& link) { link.sendFrame(frame); });
}

template <void (Link::*Start)(int64_t, uint64_t, BufferRef)>
void transferBody(const Napi::CallbackInfo& info) {
  const uint64_t tag = (static_cast<uint64_t>(toInteger(info[3])) << 32) | static_cast<uint32_t>(toInteger(info[4]));
  withLink(info, [transfer = toInteger(info[2]), tag, body = toBuffer(info[5])](Link& link) {
    (link.*Start)(transfer, tag, body);
  });
}

void cancelReceive(const Napi::CallbackInfo& info) {
  withLink(info, [transfer = toInteger(info[2])](Link& link) { link.cancelReceive(transfer); });
}

void startHeartbeat(const Napi::CallbackInfo& info) {
  const std::chrono::milliseconds interval(toInteger(info[3]));
  Progress::of(info).thread().startHeartbeat(linkOf(info), static_cast<int>(toInteger(info[2])), interval);
}

void stopHeartbeat(const Napi::CallbackInfo& info) { Progress::of(info).thread().stopHeartbeat(linkOf(info)); }

}  // namespace

void exportProgress(Napi::Env env, Napi::Object exports) {
  exports["startProgress"] = exported(env, Progress::start);
  exports["stopProgress"] = exported(env, stopProgress);
  exports["takeEvents"] = exported(env, takeEvents);
  exports["openLink"] = exported(env, openLink);
  exports["closeLink"] = exported(env, closeLink);
  exports["connectLink"] = exported(env, connectLink);
  exports["expectTrial"] = exported(env, expectTrial);
  exports["sendTrial"] = exported(env, sendTrial);
  exports["startHeartbeat"] = exported(env, startHeartbeat);
  exports["stopHeartbeat"] = exported(env, stopHeartbeat);
  exports["sendFrame"] = exported(env, sendFrame);
  exports["sendBody"] = exported(env, transferBody<&Link::sendBody>);
  exports["receiveBody"] = exported(env, transferBody<&Link::receiveBody>);
  exports["cancelReceive"] = exported(env, cancelReceive);
}

}  // namespace gx::addon
