#pragma once

#include "rows/layout.hpp"

// The caller of a job on the host can write to its buffers after they have been validated. So whatever is read from
// them is checked again where it steers a read or a write. The rows may then be wrong, but the table is well formed.
namespace gx {

/// Throws CORRUPT_DATA.
[[noreturn, gnu::cold]] void refuseChange(const Layout& layout);

inline void requireUnchanged(bool condition, const Layout& layout) {
  if (!condition) [[unlikely]]
    refuseChange(layout);
}

/// Keeps the compiler from loading a number again after it has been checked.
template <typename Integer>
GX_SHARED Integer readOnce(Integer value) {
#if !defined(GX_IN_KERNEL)
  asm volatile("" : "+r"(value));
#endif
  return value;
}

}  // namespace gx
