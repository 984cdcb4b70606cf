#pragma once

#include <cstddef>

#include "memory/buffer.hpp"

namespace gx {

/// The process's pool of ordinary memory. Reuse matters: faulting in a fresh page costs more than filling it.
Pool& hostPool();

/// Frees about so much of the pool's cache, to pay for fresh pages that are taken elsewhere.
void evictFromHostPool(size_t bytes);

/// The same pool, for a holder that may keep an arena instead. It owns nothing, since the pool is never destroyed.
inline std::shared_ptr<Pool> sharedHostPool() { return {std::shared_ptr<Pool>(), &hostPool()}; }

}  // namespace gx
