#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>

#include "memory/free_ranges.hpp"

namespace gx {

/// Where the host pool gets its memory: large blocks are mappings, and small ones are cut from slabs. None comes from
/// malloc, which keeps for each thread as much as it has ever allocated. For one thread at a time.
class HostPages {
 public:
  /// `capacity` is a multiple of Buffer::kAlignment. Throws OUT_OF_MEMORY.
  uint8_t* obtain(size_t capacity);
  void surrender(uint8_t* data, size_t capacity);

  /// Whether a block is a mapping of its own, which may be surrendered while another thread is in here.
  static bool isMapped(size_t capacity);

 private:
  std::set<uint8_t*, std::greater<>> slabs_;
  FreeRanges free_;
};

}  // namespace gx
