#include "memory/arena_mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "common/descriptor.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"

namespace gx {
namespace {

[[noreturn]] void refuse(int error) {
  throw Error("UNSUPPORTED", "an arena cannot be used: " + std::system_category().message(error));
}

uint8_t* map(int file) {
  struct stat status{};
  const int seals = fcntl(file, F_GET_SEALS);
  if (seals < 0 || fstat(file, &status) != 0) refuse(errno);
  if ((seals & F_SEAL_SHRINK) == 0 || status.st_size != ArenaMapping::kSize) refuse(EINVAL);
  requireAddressSpace(ArenaMapping::kSize);
  void* start = mmap(nullptr, ArenaMapping::kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) refuse(errno);
  // A child process would keep the file alive, and a core dump would fill its holes.
  madvise(start, ArenaMapping::kSize, MADV_DONTFORK);
  madvise(start, ArenaMapping::kSize, MADV_DONTDUMP);
  return static_cast<uint8_t*>(start);
}

}  // namespace

int ArenaMapping::createFile(const std::string& name) {
  // Passing the limit on the size of files would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < kSize) refuse(EFBIG);
  Descriptor file(memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (ftruncate(file.get(), kSize) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    refuse(errno);
  return file.release();
}

ArenaMapping::ArenaMapping(int file) : start_(map(file)) {}

ArenaMapping::~ArenaMapping() { munmap(start_, kSize); }

void ArenaMapping::discard(size_t first, size_t end) const {
  // The flags must stay, since a cleared one tells the sender to reuse the bytes.
  first = std::max((first + kGrain - 1) / kGrain * kGrain, kGrain);
  end = end / kGrain * kGrain;
  if (first < end) madvise(at(first), end - first, MADV_REMOVE);
}

}  // namespace gx
