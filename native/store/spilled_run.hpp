#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "store/run.hpp"

// A run on disk is an entry for each piece, in the run's order, and then each piece's header and bytes. Nothing of it
// stays in memory but where it starts. Every byte is under a checksum, which is checked before the byte is used.
namespace gx {

struct SpillEntry {
  /// Of the header, which the piece's bytes follow.
  int64_t offset;
  int64_t size;
  uint32_t bucket;
  /// See IndexRow.
  uint32_t number;
  uint32_t headerSize;
  /// Of the header and the bytes.
  uint32_t checksum;
  /// Of the fields above and the entry's place in the file, so that one entry cannot pass for another.
  uint64_t seal;
};

struct SpilledRun {
  int file;
  int64_t offset;
  int64_t pieces;
};

/// Writes the run, whose blocks are in host memory, from `offset` on. Throws SPILL_FAILED.
void writeRun(int file, int64_t offset, const Run& run, uint32_t buckets);

/// Offers the entries of `bucket`, from piece `first` on, until `accept` declines one. Returns whether it took them
/// all.
bool findPieces(const SpilledRun& run, uint32_t buckets, uint32_t bucket, uint32_t first,
                const std::function<bool(const SpillEntry&)>& accept);

/// Fills `header` and `bytes`. Throws CORRUPT_DATA unless they are there and have that checksum.
void readPiece(int file, int64_t offset, std::span<uint8_t> header, std::span<uint8_t> bytes, uint32_t expected);

}  // namespace gx
