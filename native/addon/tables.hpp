#pragma once

#include <napi.h>

#include <cstdint>
#include <span>

#include "rows/packed.hpp"
#include "store/body.hpp"

namespace gx::addon {

/// Whether JavaScript gets a reference to each table's block, or 0 in its place.
enum class WithBlocks : uint8_t { No, Yes };

/// One array serves all the tables: `first`, then for each its partition, block, size and header. src/table/outcome.ts
/// reads it.
Napi::Value toWords(Napi::Env env, int64_t first, std::span<const Packed> tables, WithBlocks withBlocks);

/// To a NativeBody of src/native/types.ts.
Napi::Value fromBody(Napi::Env env, const Body& body);

}  // namespace gx::addon
