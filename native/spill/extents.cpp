#include "spill/extents.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>

#include "common/error.hpp"
#include "memory/host_pool.hpp"
#include "spill/checksum.hpp"

namespace gx {
namespace {

/// Parts are written while their checksum has left them in the cache.
constexpr size_t kWriteBytes = size_t{512} << 10;

void writeAll(int file, int64_t& offset, std::span<iovec> parts) {
  while (!parts.empty()) {
    ssize_t written = pwritev(file, parts.data(), static_cast<int>(parts.size()), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw Error("SPILL_FAILED", std::system_category().message(errno));
    offset += written;
    for (; !parts.empty() && static_cast<size_t>(written) >= parts[0].iov_len; parts = parts.subspan(1)) {
      written -= static_cast<ssize_t>(parts[0].iov_len);
    }
    if (!parts.empty()) parts[0] = {static_cast<uint8_t*>(parts[0].iov_base) + written, parts[0].iov_len - written};
  }
}

}  // namespace

std::vector<uint32_t> writeExtents(int file, int64_t offset, const std::vector<std::span<const uint8_t>>& parts) {
  std::vector<uint32_t> checksums;
  std::vector<iovec> pending;
  size_t pendingBytes = 0;
  for (const auto part : parts) {
    checksums.push_back(checksum(part));
    pending.push_back({const_cast<uint8_t*>(part.data()), part.size()});
    pendingBytes += part.size();
    if (pendingBytes < kWriteBytes && pending.size() < IOV_MAX) continue;
    writeAll(file, offset, pending);
    pending.clear();
    pendingBytes = 0;
  }
  writeAll(file, offset, pending);
  return checksums;
}

BufferRef readExtent(int file, int64_t offset, size_t size, uint32_t expected) {
  BufferRef buffer = hostPool().allocate(size);
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(file, buffer->data() + done, size - done, offset + static_cast<int64_t>(done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw Error("SPILL_FAILED", std::system_category().message(errno));
    if (got == 0) throw Error("CORRUPT_DATA", "it has been cut short");
    done += got;
  }
  if (checksum({buffer->data(), size}) != expected) throw Error("CORRUPT_DATA", "it is damaged: a checksum differs");
  return buffer;
}

void discardExtent(int file, int64_t offset, int64_t size) {
  while (fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size) != 0 && errno == EINTR) {
  }
}

}  // namespace gx
