#pragma once

#include <napi.h>

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "memory/buffer.hpp"

namespace gx::addon {

/// JavaScript's references to buffers, by number. Numbers are never reused, so a stale one is an error, not a fault.
class Blocks {
 public:
  static const std::shared_ptr<Blocks>& of(Napi::Env env);

  int64_t add(BufferRef buffer);

  [[nodiscard]] const BufferRef& get(int64_t id) const;
  void release(int64_t id) { buffers_.erase(id); }

 private:
  std::unordered_map<int64_t, BufferRef> buffers_;
  int64_t lastId_ = 0;
};

/// From a block's number to its buffer, and back.
const BufferRef& toBuffer(Napi::Value block);
std::vector<BufferRef> toBuffers(Napi::Value blocks);
Napi::Value addBlock(Napi::Env env, BufferRef buffer);

void exportBlocks(Napi::Env env, Napi::Object exports);

}  // namespace gx::addon
