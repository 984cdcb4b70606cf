#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "memory/buffer.hpp"
#include "memory/scratch.hpp"
#include "rows/arrangement.hpp"
#include "rows/packed.hpp"
#include "rows/piece.hpp"
#include "rows/target.hpp"

namespace gx {

/// Turns selections of rows into packed tables, copying each byte once. Scattering, concatenating, slicing and
/// converting differ only in the selections that are added.
class Packer {
 public:
  /// A partition's rows are split into pieces of at most about `pieceBytes`, or of one row.
  Packer(const Target& target, uint32_t partitions, int64_t pieceBytes);

  /// Makes room for about so many selections, so that its lists need not grow.
  void expect(size_t selections);

  /// For a result that is read again at once, however large.
  void keepInCache() { keepsInCache_ = true; }

  /// About the bytes that `selection` would add.
  int64_t weigh(const Selection& selection);

  /// Rows reach a partition in the order in which they are added. They must stay readable until finish().
  void add(uint32_t partition, const Selection& selection);
  /// For a selection that has been measured.
  void add(uint32_t partition, const Selection& selection, std::span<const Extent> extents);

  /// Marks the end of some selections. If they pick among neighbouring rows, `picked` are those, to be fetched ahead.
  void endBlock(Range picked = {});

  /// The pieces, in the order of `arrangement`. With `keepEmpty`, a partition without rows gets an empty one.
  std::vector<Packed> finish(Pool& pool, bool keepEmpty, size_t threads = 1, const Arrangement& arrangement = {});

 private:
  struct Step {
    Selection selection;
    size_t piece;
  };

  struct Block {
    const Column* input;
    Range picked;
    size_t firstStep;
    size_t steps;
  };

  void startPiece(uint32_t partition);
  void copy(size_t threads);
  /// For the pieces whose index is `group`, modulo `groups`.
  void copyField(size_t field, size_t group, size_t groups);

  const Target& target_;
  int64_t pieceBytes_;
  bool keepsInCache_ = false;
  Scratch scratch_;
  std::pmr::vector<Piece> pieces_{&scratch_};
  /// For each partition, one more than the index of its last piece, or 0.
  std::vector<size_t> lastPiece_;
  std::pmr::vector<Step> steps_{&scratch_};
  std::vector<Block> blocks_;
  /// The extents of the selection that was weighed last.
  std::vector<Extent> weighed_;
};

}  // namespace gx
