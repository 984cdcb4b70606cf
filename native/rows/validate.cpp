#include "rows/validate.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "common/parallel.hpp"
#include "common/simd.hpp"
#include "rows/flaw.hpp"
#include "rows/offsets.hpp"

namespace gx {
namespace {

/// Keeps every product of a length and a width within 64 bits.
constexpr int64_t kMaxLength = int64_t{1} << 32;

void require(bool condition, const Column& column, const char* problem) {
  if (!condition) column.layout->fail("CORRUPT_DATA", problem);
}

bool holds(Bytes buffer, int64_t bytes) { return static_cast<int64_t>(buffer.size()) >= bytes; }

void validateOffsets(const Column& column, Range rows, int64_t limit) {
  bool isInOrder = false;
  withOffsetType(*column.layout, [&]<typename Offset>(Offset) {
    vectorized([&isInOrder, rows, offsets = column.slots.data()] { isInOrder = areInOrder<Offset>(offsets, rows); });
  });
  if (!isInOrder) refuse(*column.layout, Flaw::Backwards);
  if (column.offset(rows.first) < 0 || column.offset(rows.end()) > limit) refuse(*column.layout, Flaw::Offsets);
}

/// The largest of the first words of `rows`, which are `Stride` words apart, if they are read as unsigned.
template <typename Word, int64_t Stride = 1>
Word largestOf(const uint8_t* slots, Range rows) {
  Word largest = 0;
  vectorized([&largest, slots, rows] {
    Word found = 0;
    for (int64_t row = rows.first; row < rows.end(); ++row) found = std::max(found, load<Word>(slots, row * Stride));
    largest = found;
  });
  return largest;
}

/// A quick look, without a branch for each row. It may doubt a null, whose view can point anywhere, or a buffer
/// of over 2 GiB.
bool areViewsInside(const Column& column, Range rows) {
  if (column.data.empty()) return false;
  const uint8_t* views = column.slots.data();
  const Bytes* buffers = column.data.data();
  const size_t last = column.data.size() - 1;
  uint64_t doubts = 0;
  for (int64_t row = rows.first; row < rows.end(); ++row) {
    const uint64_t size = load<uint32_t>(views, row * 4);
    const uint64_t buffer = readOnce(uint64_t{load<uint32_t>(views, (row * 4) + 2)});
    const uint64_t end = size + load<uint32_t>(views, (row * 4) + 3);
    // Each term has a bit above the 31st if it has gone below zero, or if a part of it is negative as an int32.
    const uint64_t terms = (last - buffer) | (buffers[std::min(buffer, last)].size() - end) | end;
    doubts |= terms & -static_cast<uint64_t>(size > ViewSlot::kInline);
  }
  return doubts >> 31 == 0;
}

void validateEach(const Column& column, Range rows) {
  const int64_t referents = referentsOf(column);
  for (int64_t row = rows.first; row < rows.end(); ++row) {
    if (const Flaw flaw = flawAt(column, row, referents); flaw != Flaw::None) refuse(*column.layout, flaw);
  }
}

/// So many views stay in the first-level cache from one look to the next.
constexpr int64_t kViewsAtOnce = 1024;

/// How many of `rows`, at least, come before the first view that is not inline.
int64_t countInline(const Column& column, Range rows) {
  for (int64_t done = 0; done < rows.count; done += kViewsAtOnce) {
    const Range some{rows[done], std::min(kViewsAtOnce, rows.count - done)};
    if (largestOf<uint32_t, 4>(column.slots.data(), some) > ViewSlot::kInline) return done;
  }
  return rows.count;
}

void validateViews(const Column& column, Range rows) {
  for (int64_t done = countInline(column, rows); done < rows.count; done += kViewsAtOnce) {
    const Range some{rows[done], std::min(kViewsAtOnce, rows.count - done)};
    if (!areViewsInside(column, some)) validateEach(column, some);
  }
}

/// A quick look at indices. It may doubt a null.
bool areIndicesInside(const Column& column, Range rows) {
  const auto isInside = [&]<typename Index>(Index) {
    const Index largest = largestOf<Index>(column.slots.data(), rows);
    return largest <= std::numeric_limits<Index>::max() / 2 && static_cast<int64_t>(largest) < referentsOf(column);
  };
  switch (column.layout->width) {
    case 1: return isInside(uint8_t{});
    case 2: return isInside(uint16_t{});
    case 4: return isInside(uint32_t{});
    default: return isInside(uint64_t{});
  }
}

void validateRows(const Column& column, Range rows) {
  if (rows.count == 0) return;
  const Kind kind = column.kind();
  if (kind == Kind::Bytes || kind == Kind::List) validateOffsets(column, rows, referentsOf(column));
  if (kind == Kind::View) validateViews(column, rows);
  if (column.layout->isUnion() || (kind == Kind::Dictionary && !areIndicesInside(column, rows)))
    validateEach(column, rows);
  forEachChild(column, rows, [&](size_t child, Range childRows) { validateRows(column.children[child], childRows); });
}

/// The size of each of the strings, if they have one and lie within their data; otherwise 0.
int64_t uniformSizeOf(const Column& column, Range rows) {
  const int64_t first = readOnce(column.offset(rows.first));
  const int64_t end = readOnce(column.offset(rows.end()));
  if (first < 0 || end <= first || end > referentsOf(column) || (end - first) % rows.count != 0) return 0;
  const int64_t size = (end - first) / rows.count;
  int differs = 0;
  withOffsetType(*column.layout, [&]<typename Offset>(Offset) {
    vectorized([&differs, rows, first, size, offsets = column.slots.data()] {
      int found = 0;
      auto expected = static_cast<Offset>(first);
      for (int64_t row = rows.first; row < rows.end(); ++row, expected += static_cast<Offset>(size))
        found |= load<Offset>(offsets, row) != expected;
      differs = found;
    });
  });
  return differs == 0 ? size : 0;
}

/// A dictionary may be copied whole, whichever rows refer to it.
void validateDictionaries(const Column& column) {
  if (!column.layout->hasDictionary) return;
  for (const Column& child : column.children) {
    if (column.kind() == Kind::Dictionary) validateRows(child, {0, child.length});
    validateDictionaries(child);
  }
}

}  // namespace

void refuse(const Layout& layout, Flaw flaw) {
  static constexpr std::array kProblems{
      "is damaged",
      "has offsets that run backwards",
      "has offsets that point outside its data",
      "has a view of negative length",
      "has a view that points outside its data",
      "has a type code that its union does not declare",
      "has offsets that point outside its children",
      "has an index outside its dictionary",
      "has a null count that its validity bitmap contradicts",
  };
  layout.fail("CORRUPT_DATA", kProblems.at(static_cast<size_t>(flaw)));
}

void validateSizes(const Column& column) {
  const Layout& layout = *column.layout;
  const int64_t length = column.length;
  require(length >= 0 && column.bitOffset >= 0 && column.nullCount <= length, column, "has an impossible length");
  if (length >= kMaxLength) layout.fail("LIMIT_EXCEEDED", "has 2^32 values or more");
  if (length > 0) {
    const int64_t bitmapBytes = (column.bitOffset + length + 7) / 8;
    require(
        column.validity.empty() ? column.nullCount <= 0 || !layout.hasValidity() : holds(column.validity, bitmapBytes),
        column, "has a validity bitmap that is too short");
    const int64_t bitsBytes = column.bytePerBit ? length : bitmapBytes;
    require(holds(column.slots, layout.kind == Kind::Bits ? bitsBytes : layout.slotBytes(length)), column,
            "has a buffer that is too short for its length");
    require(layout.kind != Kind::DenseUnion || holds(column.data[0], length * 4), column, "has too few offsets");
  }
  for (const Column& child : column.children) {
    validateSizes(child);
    if (layout.kind == Kind::Struct || layout.kind == Kind::SparseUnion || layout.kind == Kind::FixedList) {
      require(child.length >= length * (layout.kind == Kind::FixedList ? layout.width : 1), child,
              "is shorter than its parent");
    }
  }
  if (layout.kind == Kind::Dictionary && referentsOf(column) >= kMaxLength) {
    layout.fail("LIMIT_EXCEEDED", "has a dictionary of 2^32 values or more");
  }
}

void validateSizes(const Column& column, Range rows) {
  validateSizes(column);
  require(rows.first >= 0 && rows.count >= 0 && rows.end() <= column.length, column,
          "is shorter than the rows asked for");
}

void validateAndSurvey(Column& table, Range rows, size_t threads, const std::function<bool(size_t)>& mayWait) {
  validateSizes(table, rows);
  inParallel(threads, rows.count == 0 ? 0 : table.children.size(), [&](size_t field, size_t) {
    Column& column = table.children[field];
    if (column.kind() == Kind::Bytes) column.uniformSize = uniformSizeOf(column, rows);
    if (column.kind() == Kind::View) column.isAllInline = countInline(column, rows) == rows.count;
    if (column.uniformSize > 0 || column.isAllInline) return;
    column.isUnchecked = (column.kind() == Kind::Bytes || column.kind() == Kind::View) && mayWait(field);
    if (!column.isUnchecked) return validateRows(column, rows);
    // The first and last offsets are read sooner, to weigh the rows.
    for (const int64_t row : {rows.first, rows.end() - 1}) validateRows(column, {row, 1});
  });
  validateDictionaries(table);
}

void validate(const Column& column, Range rows) {
  validateSizes(column, rows);
  validateRows(column, rows);
  validateDictionaries(column);
}

}  // namespace gx
