#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "rows/column.hpp"

namespace gx::addon {

/// V8's v8::BackingStore: the memory behind an ArrayBuffer.
struct BackingStore;

/// Keeps the memory of typed arrays where it is, even if their ArrayBuffers are transferred or detached. A reference to
/// an ArrayBuffer does not, since the memory then has a new owner.
class BackingStores {
 public:
  BackingStores() = default;
  BackingStores(BackingStores&&) = default;
  BackingStores(const BackingStores&) = delete;
  BackingStores& operator=(const BackingStores&) = delete;
  BackingStores& operator=(BackingStores&&) = delete;
  ~BackingStores() { release(); }

  /// Like toBytes(), and holds them if it can.
  Bytes hold(Napi::Value view);

  void release();

  /// False if JavaScript could take some of the bytes away all the same, as resize() does.
  [[nodiscard]] bool holdsAll() const { return holdsAll_; }

 private:
  std::vector<std::shared_ptr<BackingStore>> stores_;
  bool holdsAll_ = true;
};

}  // namespace gx::addon
