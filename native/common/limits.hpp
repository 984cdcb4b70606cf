#pragma once

#include <sys/mman.h>
#include <sys/resource.h>

#include <cstddef>
#include <string>

#include "common/error.hpp"

// The errors for a process that has reached a limit of the system's. Each names the limit.
namespace gx {

inline Error noDescriptor() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return {"LIMIT_EXCEEDED", "too few file descriptors are free, of the " + std::to_string(limit.rlim_cur) +
                                " open files that ulimit -n allows"};
}

inline Error noThread() {
  return {"LIMIT_EXCEEDED",
          "a thread could not be started; see ulimit -u, the control group's pids.max, and ulimit -v for its stack"};
}

/// Throws unless `size` more bytes could be mapped, and leave some for UCX and V8, which abort when they get none.
inline void requireAddressSpace(size_t size = 0) {
  // malloc takes 64 MiB for each of a link's two threads.
  constexpr size_t kForOthers = size_t{160} << 20;
  void* trial = mmap(nullptr, size + kForOthers, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (trial == MAP_FAILED) throw Error("LIMIT_EXCEEDED", "too little address space is free; see ulimit -v");
  munmap(trial, size + kForOthers);
}

}  // namespace gx
