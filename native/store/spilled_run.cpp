#include "store/spilled_run.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <tuple>
#include <vector>

#include "store/checksum.hpp"
#include "store/file_io.hpp"

namespace gx {
namespace {

constexpr auto kEntryBytes = static_cast<int64_t>(sizeof(SpillEntry));
static_assert(kEntryBytes == 40, "mirrored in src/store/spill-file.ts");

/// Pieces are written while their checksums have left them in the cache.
constexpr size_t kWriteBytes = size_t{512} << 10;

[[noreturn]] void refuseDamage() { throw Error("CORRUPT_DATA", "it is damaged: a checksum differs"); }

uint64_t sealOf(const SpillEntry& entry, int64_t place) {
  return place ^ checksum({reinterpret_cast<const uint8_t*>(&entry), offsetof(SpillEntry, seal)});
}

iovec partOf(Bytes bytes) { return {const_cast<uint8_t*>(bytes.data()), bytes.size()}; }

/// Reads a run's entries a page at a time.
class Entries {
 public:
  explicit Entries(const SpilledRun& run) : run_(run) {}

  const SpillEntry& operator[](int64_t i) {
    if (i < first_ || i >= end_) {
      // A search looks on both sides of its guess.
      first_ = std::max<int64_t>(i - 4, 0);
      end_ = std::min(first_ + std::ssize(page_), run_.pieces);
      std::array parts{iovec{page_.data(), static_cast<size_t>((end_ - first_) * kEntryBytes)}};
      readAll(run_.file, run_.offset + (first_ * kEntryBytes), parts);
    }
    const SpillEntry& entry = page_[i - first_];
    if (entry.seal != sealOf(entry, run_.offset + (i * kEntryBytes))) refuseDamage();
    return entry;
  }

 private:
  const SpilledRun& run_;
  std::array<SpillEntry, 24> page_{};
  int64_t first_ = 0;
  int64_t end_ = 0;
};

/// The first of `count` places that is not `isBefore`, searched for in growing steps from `guess`.
template <typename IsBefore>
int64_t partitionPoint(int64_t count, int64_t guess, const IsBefore& isBefore) {
  int64_t low = 0;
  int64_t high = count;
  for (int64_t step = 1; low < high; step *= 2) {
    const int64_t probe = guess >= low && guess < high ? guess : low + ((high - low) / 2);
    if (isBefore(probe)) {
      low = probe + 1;
      guess = guess == probe ? probe + step : -1;
    } else {
      high = probe;
      guess = guess == probe ? probe - step : -1;
    }
  }
  return low;
}

}  // namespace

void writeRun(int file, int64_t offset, const Run& run, uint32_t buckets) {
  std::vector<SpillEntry> entries;
  entries.reserve(run.index.size());
  std::vector<iovec> pending;
  int64_t written = offset + (std::ssize(run.index) * kEntryBytes);
  int64_t end = written;
  for (const IndexRow& row : run.index) {
    const auto whole = [](double number) { return static_cast<size_t>(number); };
    const Bytes header = Bytes(run.headers).subspan(whole(row.headerOffset), whole(row.headerSize));
    const Bytes bytes(run.blocks.at(whole(row.block))->data() + whole(row.offset), whole(row.size));
    SpillEntry entry{end,
                     std::ssize(bytes),
                     static_cast<uint32_t>(row.partition) % buckets,
                     static_cast<uint32_t>(row.number),
                     static_cast<uint32_t>(header.size()),
                     checksum(bytes, checksum(header)),
                     0};
    entry.seal = sealOf(entry, offset + (std::ssize(entries) * kEntryBytes));
    entries.push_back(entry);
    pending.insert(pending.end(), {partOf(header), partOf(bytes)});
    end += std::ssize(header) + std::ssize(bytes);
    if (end - written < static_cast<int64_t>(kWriteBytes) && pending.size() < IOV_MAX) continue;
    writeAll(file, std::exchange(written, end), pending);
    pending.clear();
  }
  writeAll(file, written, pending);
  std::array index{iovec{entries.data(), entries.size() * sizeof(SpillEntry)}};
  writeAll(file, offset, index);
}

bool findPieces(const SpilledRun& run, uint32_t buckets, uint32_t bucket, uint32_t first,
                const std::function<bool(const SpillEntry&)>& accept) {
  Entries entries(run);
  // The guess is right where the buckets have equally many pieces, and none has been dropped.
  const int64_t guess = std::max<int64_t>(run.pieces * bucket / buckets, first);
  int64_t at = partitionPoint(run.pieces, guess, [&](int64_t i) {
    const SpillEntry& entry = entries[i];
    return std::tie(entry.bucket, entry.number) < std::tie(bucket, first);
  });
  for (; at < run.pieces && entries[at].bucket == bucket; ++at) {
    if (!accept(entries[at])) return false;
  }
  return true;
}

void readPiece(int file, int64_t offset, std::span<uint8_t> header, std::span<uint8_t> bytes, uint32_t expected) {
  std::array parts{partOf(header), partOf(bytes)};
  readAll(file, offset, parts);
  if (checksum(bytes, checksum(header)) != expected) refuseDamage();
}

}  // namespace gx
