#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "memory/buffer.hpp"

namespace gx::addon {

/// Where a host block should be made: the arena of an ArenaHandle that is open, and otherwise the host pool.
std::shared_ptr<Pool> toHostPool(Napi::Value arena);

/// The host pool, and both sides of every arena that is still mapped.
std::vector<std::shared_ptr<Pool>> allHostPools();

}  // namespace gx::addon
