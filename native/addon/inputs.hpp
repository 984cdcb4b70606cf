#pragma once

#include <napi.h>

#include <vector>

#include "addon/backing_stores.hpp"
#include "memory/buffer.hpp"
#include "partition/partition.hpp"

namespace gx::addon {

/// From FlatInputs (src/native/flat-inputs.ts). They borrow from `spec`, and from the buffers that are added to `held`.
/// Without `stores`, they must be read before JavaScript runs again.
std::vector<Input> toInputs(Napi::Value spec, std::vector<BufferRef>& held, BackingStores* stores = nullptr);

/// The first of such inputs, from the two fields.
Input toInput(Napi::Value words, Napi::Value objects, std::vector<BufferRef>& held);

/// From a packed table's Float64Array.
std::vector<NodeHeader> toHeader(const Layout& layout, Napi::Value header);

}  // namespace gx::addon
