#include "cuda/radix.cuh"

#include <algorithm>
#include <utility>

#include "partition/cuda/compare_cells.cuh"
#include "partition/cuda/sort.hpp"
#include "partition/key_bits.hpp"

// One stable sort for each key, from the last to the first. Keys of a fixed width take radix passes. Strings and nested
// values would need as many as the longest has bytes, which the host does not know, so they are merged by comparing.
namespace gx::kernels {

/// A number for each row, and which row that is, in the order so far.
struct Items {
  uint64_t* words;
  /// Null while the rows have not moved.
  uint32_t* rows;

  [[nodiscard]] __device__ uint32_t rowAt(int64_t i) const {
    return rows == nullptr ? static_cast<uint32_t>(i) : rows[i];
  }
};

/// One key of the rows, by their numbers.
struct KeyCells {
  Cells tables;
  SortKey key;

  __device__ FlatCell operator[](uint32_t row) const {
    const FlatCell table = tables[row];
    return {&table.column->children[key.column], table.row};
  }

  [[nodiscard]] __device__ uint64_t flip() const { return key.descending ? kTopKey : 0; }
};

/// What a row's number is made from.
struct Part {
  enum class Of : uint8_t { Value, Nullness, Start };
  Of of;
  /// Of a value, counted from its least significant one.
  int word;
};

/// A double that was made from a narrower float has nothing in these bits.
constexpr int kUnusedFloatBits = 29;

/// The bits of a value that decide its order, or 0 if it has no fixed number of them.
int bitsOf(const Layout& layout) {
  if (layout.kind == Kind::Bits) return 1;
  if (layout.kind != Kind::Fixed || layout.meaning == Meaning::Opaque) return 0;
  if (layout.meaning == Meaning::Float && layout.width < 8) return 64 - kUnusedFloatBits;
  return static_cast<int>(layout.width * 8);
}

__device__ inline uint64_t ascendingWord(FlatCell cell, int word) {
  const FlatColumn& column = *cell.column;
  if (column.kind() == Kind::Bits) return column.boolean(cell.row) ? 1 : 0;
  const int64_t width = column.layout->width;
  if (column.layout->meaning == Meaning::Float)
    return floatKey(floatAt(column, cell.row)) >> (width < 8 ? kUnusedFloatBits : 0);
  const uint64_t bits =
      width <= 8 ? column.integer(cell.row) : load<uint64_t>(column.slots.data(), (cell.row * (width / 8)) + word);
  const bool hasSign = column.layout->meaning != Meaning::Unsigned && (word + 1) * 8 >= width;
  return hasSign ? bits ^ (uint64_t{1} << (((width * 8) - 1) % 64)) : bits;
}

struct MakeWords {
  KeyCells cells;
  Part part;
  Items items;

  __device__ void operator()(int64_t i) const { items.words[i] = wordOf(cells[items.rowAt(i)].decoded()); }

  [[nodiscard]] __device__ uint64_t wordOf(FlatCell cell) const {
    if (cell.isNull()) return cells.key.nullsFirst ? 0 : kTopKey;
    if (part.of == Part::Of::Nullness) return cells.key.nullsFirst ? 1 : 0;
    if (part.of == Part::Of::Value) return ascendingWord(cell, part.word) ^ cells.flip();
    const bool isNested = cell.column->layout->isList() || cell.column->kind() == Kind::Struct;
    return (isNested ? 0 : bytesKey(cell.column->bytes(cell.row))) ^ cells.flip();
  }
};

struct MoveItems {
  Items from;
  Items to;
  bool withWords;

  __device__ void operator()(Tile& tile) const {
    moveArray<uint32_t>(tile, from.rows, to.rows);
    if (withWords) moveArray<uint64_t>(tile, from.words, to.words);
  }
};

/// Merges each two sorted stretches of `width` items. A thread finds where its part of the result begins, and makes
/// that.
template <int Depth>
struct MergePairs {
  KeyCells cells;
  Items from;
  Items to;
  int64_t width;
  /// It divides twice the width.
  int64_t itemsEach;

  __device__ void operator()(int64_t thread) const {
    const int64_t count = cells.tables.level.count.capacity;
    const int64_t first = thread * itemsEach;
    const int64_t start = first & ~((2 * width) - 1);
    const int64_t middle = std::min(start + width, count);
    const int64_t end = std::min(middle + width, count);

    int64_t left = std::max(start, first - (end - middle));
    for (int64_t high = std::min(first, middle); left < high;) {
      const int64_t probe = (left + high) / 2;
      if (isBefore(middle + (first - probe) - 1, probe)) {
        high = probe;
      } else {
        left = probe + 1;
      }
    }
    int64_t right = middle + (first - left);
    const int64_t last = std::min(first + itemsEach, end);
    for (int64_t i = first; i < last; ++i) {
      const int64_t next = left == middle || (right < end && isBefore(right, left)) ? right++ : left++;
      to.words[i] = from.words[next];
      to.rows[i] = from.rowAt(next);
    }
  }

  [[nodiscard]] __device__ bool isBefore(int64_t a, int64_t b) const {
    const uint64_t word = from.words[a];
    if (word != from.words[b]) return word < from.words[b];
    // The extremes are shared with nulls and nested values. Any other word has all of a short string.
    if (word != 0 && word != kTopKey && ((word ^ cells.flip()) & 0xff) <= kKeyBytes) return false;
    return compareCells<Depth>(cells[from.rowAt(a)], cells[from.rowAt(b)], cells.key) < 0;
  }
};

bool mayHaveNulls(const Column& column) {
  if (!column.validity.empty() || column.kind() == Kind::Null) return true;
  return column.kind() == Kind::Dictionary && std::ranges::any_of(column.children, mayHaveNulls);
}

class Sorter {
 public:
  Sorter(Batch& batch, std::span<Column* const> tables, const Level& rows)
      : batch_(batch),
        tables_(tables),
        cells_{rows, batch.described(tables)},
        items_{batch.scratch<uint64_t>(rows.count.capacity), nullptr},
        spare_{batch.scratch<uint64_t>(rows.count.capacity), batch.scratch<uint32_t>(rows.count.capacity)} {}

  [[nodiscard]] const uint32_t* order() const { return items_.rows; }

  void sortBy(const SortKey& key, const Layout& layout) {
    if (layout.kind == Kind::Dictionary) return sortBy(key, layout.children[0]);
    if (layout.kind == Kind::Null) return;
    const int bits = bitsOf(layout);
    if (bits == 0) return merge(key, layout.height);
    for (int word = 0; word * 64 < bits; ++word)
      radixSort(key, {Part::Of::Value, word}, std::min(bits - (word * 64), 64));
    if (std::ranges::any_of(tables_, [&](const Column* table) { return mayHaveNulls(table->children[key.column]); }))
      radixSort(key, {Part::Of::Nullness, 0}, 1);
  }

 private:
  void radixSort(const SortKey& key, Part part, int bits) {
    constexpr int kBits = Digits<uint64_t>::kMaxBits;
    const Count count = cells_.level.count;
    forEach(batch_, count, MakeWords{{cells_, key}, part, items_});
    for (int shift = 0; shift < bits; shift += kBits) {
      const Digits<uint64_t> digits =
          countDigits<uint64_t>(batch_, count, items_.words, shift, std::min(bits - shift, int{kBits}));
      pass(batch_, digits, MoveItems{items_, spare_, shift + kBits < bits});
      swap();
    }
  }

  void merge(const SortKey& key, int height) {
    constexpr int64_t kMostEach = 8;
    const Count count = cells_.level.count;
    forEach(batch_, count, MakeWords{{cells_, key}, {Part::Of::Start, 0}, items_});
    for (int64_t width = 1; width < count.capacity; width *= 2) {
      const int64_t each = std::min(2 * width, int64_t{kMostEach});
      withWalkDepth(height, [&](auto depth) {
        forEach(batch_, count.of(dividedUp(count.capacity, each)),
                MergePairs<decltype(depth)::value>{{cells_, key}, items_, spare_, width, each});
      });
      swap();
    }
  }

  void swap() {
    std::swap(items_, spare_);
    if (spare_.rows == nullptr) spare_.rows = batch_.scratch<uint32_t>(cells_.level.count.capacity);
  }

  Batch& batch_;
  std::span<Column* const> tables_;
  Cells cells_;
  Items items_;
  Items spare_;
};

Level arrange(Batch& batch, const Job& job, std::span<Column* const> tables, Level rows) {
  if (!job.picks.empty()) {
    if (std::ranges::max(job.picks) >= rows.count.capacity) throw Error("INTERNAL", "a picked row is not in the table");
    rows.order = batch.upload(job.picks);
    rows.count = batch.count(std::ssize(job.picks));
  } else if (!job.order.empty() && rows.count.capacity > 1) {
    Sorter sorter(batch, tables, rows);
    for (size_t k = job.order.size(); k-- > 0;) sorter.sortBy(job.order[k], job.layout->children[job.order[k].column]);
    rows.order = sorter.order();
  }
  return rows;
}

}  // namespace gx::kernels
