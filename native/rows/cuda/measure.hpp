#pragma once

#include <cstdint>
#include <vector>

#include "rows/cuda/batch.hpp"

// The kernels that run before the wait. They put a node's bits and sizes in the order of the result, and total them.
namespace gx::kernels {

struct BitmapJob {
  Cells cells;
  bool isOfBooleans;
  const uint32_t* parent;
  uint32_t* words;
};

struct SumJob {
  enum class Of : uint8_t { Bytes, ChildRows, SetBits };

  Of of;
  Cells cells;
  const uint32_t* bits;
  /// The bytes that a view holds inline, or the number of the child.
  int parameter;
  Scan scan;
};

struct TotalsJob {
  Level level;
  Prefix sums;
  /// If the sums are of the words of a bitmap, that bitmap.
  const uint32_t* bits;
  int64_t* totals;
};

/// Collects the measurements of many nodes, so that they share three launches. Each method gives the place where its
/// result will be after flush().
class Measurer {
 public:
  explicit Measurer(Batch& batch) : batch_(batch) {}

  /// Rows that are null in `parent`, unless that is null, become null.
  const uint32_t* gatherValidity(const Cells& cells, const uint32_t* parent);
  const uint32_t* gatherBooleans(const Cells& cells);
  /// Totals of the bits that are set.
  const int64_t* countBits(const Level& level, const uint32_t* bits);

  /// Of the values longer than `inlined` bytes. Where `kept` is given, rows without their bit in it are empty.
  Prefix sumBytes(const Cells& cells, int inlined, const uint32_t* kept);
  /// Of the rows that each row of a list or a dense union owns in `child`.
  Prefix sumChildRows(const Cells& cells, int child, const uint32_t* kept);
  /// The sums at the level's bounds.
  int64_t* totalsOf(const Level& level, Prefix sums);

  /// The level of those child rows. If there are more than `capacity`, Problem::Overflow is reported for `node`.
  Level expand(const Cells& parents, int child, Prefix childRows, Array<Source> sources, int64_t capacity, size_t node);

  void flush();

 private:
  const uint32_t* add(BitmapJob job);
  Prefix add(SumJob job, Count count);
  int64_t* add(TotalsJob job);

  Batch& batch_;
  std::vector<BitmapJob> bitmaps_;
  std::vector<SumJob> sums_;
  std::vector<TotalsJob> totals_;
};

}  // namespace gx::kernels
