#include "addon/arenas.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "addon/blocks.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/task.hpp"
#include "common/descriptor.hpp"
#include "memory/arena.hpp"
#include "memory/host_pool.hpp"
#include "memory/peer_arena.hpp"
#include "rows/copy.hpp"

namespace gx::addon {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Pool>> pools;
};

Registry& registry() {
  // Never destroyed: worker threads may still use it while the process exits.
  static auto* const all = new Registry();
  return *all;
}

/// JavaScript's reference to one side of an arena. Closing empties it, so that the mapping goes with its last block.
template <typename Side>
struct Handle {
  explicit Handle(std::shared_ptr<Side> mapped) : side(std::move(mapped)) {
    const std::scoped_lock lock(registry().mutex);
    registry().pools.push_back(side);
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close(); }

  void close() {
    file.reset();
    if (side) std::exchange(side, nullptr)->close();
  }

  std::shared_ptr<Side> side;
  /// The sender's, through which the peer finds the file during the handshake.
  std::optional<Descriptor> file;
};

template <typename Side>
void closeSide(const Napi::CallbackInfo& info) {
  fromHandle<Handle<Side>>(info[0]).close();
}

template <typename Side>
const std::shared_ptr<Side>& openSide(Napi::Value handle) {
  const std::shared_ptr<Side>& side = fromHandle<Handle<Side>>(handle).side;
  if (!side) throw Error("CLOSED", "the link was closed");
  return side;
}

Napi::Value createArena(const Napi::CallbackInfo& info) {
  Descriptor file(ArenaMapping::createFile(info[0].As<Napi::String>()));
  auto* handle = new Handle(std::make_shared<Arena>(file.get()));
  handle->file.emplace(file.release());
  Napi::Object result = Napi::Object::New(info.Env());
  result["handle"] = toHandle(info.Env(), handle);
  result["descriptor"] = handle->file->get();
  return result;
}

void hideArena(const Napi::CallbackInfo& info) { fromHandle<Handle<Arena>>(info[0]).file.reset(); }

Napi::Value mapPeerArena(const Napi::CallbackInfo& info) {
  const auto [file, sender] = std::pair(static_cast<int>(toInteger(info[0])), static_cast<pid_t>(toInteger(info[1])));
  return toHandle(info.Env(), new Handle(std::make_shared<PeerArena>(file, sender)));
}

Napi::Value handOver(const Napi::CallbackInfo& info) {
  const size_t offset = openSide<Arena>(info[0])->handOver(toBuffer(info[1])).value_or(0);
  return Napi::Number::New(info.Env(), static_cast<double>(offset));
}

Napi::Value copyIntoArena(const Napi::CallbackInfo& info) {
  const std::shared_ptr<Arena>& arena = openSide<Arena>(info[0]);
  const BufferRef body = toBuffer(info[1]);
  if (!arena->mayHandOver(body->size())) return Napi::Number::New(info.Env(), 0);
  const auto copy = [arena, body]() -> size_t {
    const BufferRef block = arena->tryAllocate(body->size());
    if (!block) return 0;
    copyColumn(block->data(), body->data(), static_cast<int64_t>(body->size()), true);
    finishStreaming();
    return arena->handOver(block).value_or(0);
  };
  return runInBackground(Napi::Object::New(info.Env()), copy, [](Napi::Env env, size_t offset) {
    return Napi::Number::New(env, static_cast<double>(offset));
  });
}

Napi::Value takeFromArena(const Napi::CallbackInfo& info) {
  return addBlock(info.Env(), openSide<PeerArena>(info[0])->take(toInteger(info[1]), toInteger(info[2])));
}

}  // namespace

std::shared_ptr<Pool> toHostPool(Napi::Value arena) {
  if (arena.IsExternal() && fromHandle<Handle<Arena>>(arena).side) return openSide<Arena>(arena);
  return sharedHostPool();
}

std::vector<std::shared_ptr<Pool>> allHostPools() {
  std::vector pools{sharedHostPool()};
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().pools, [&pools](const std::weak_ptr<Pool>& known) {
    if (std::shared_ptr<Pool> pool = known.lock()) pools.push_back(std::move(pool));
    return known.expired();
  });
  return pools;
}

void exportArenas(Napi::Env env, Napi::Object exports) {
  exports["createArena"] = exported(env, createArena);
  exports["hideArena"] = exported(env, hideArena);
  exports["closeArena"] = exported(env, closeSide<Arena>);
  exports["handOver"] = exported(env, handOver);
  exports["copyIntoArena"] = exported(env, copyIntoArena);
  exports["mapPeerArena"] = exported(env, mapPeerArena);
  exports["closePeerArena"] = exported(env, closeSide<PeerArena>);
  exports["takeFromArena"] = exported(env, takeFromArena);
}

}  // namespace gx::addon
