#include "rows/table_builder.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "rows/copy.hpp"
#include "rows/sinks.hpp"

namespace gx {

TableBuilder::TableBuilder(const Layout& layout)
    : format_(layout, DictionaryMode::Trim),
      hasHadBitmap_(layout.nodeCount),
      filled_(layout.nodeCount),
      added_(layout.nodeCount),
      sinks_(layout.nodeCount) {
  if (layout.hasDictionary) throw Error("INTERNAL", "a table with dictionaries cannot grow in place");
  describe(layout);
}

void TableBuilder::describe(const Layout& layout) {
  format_.describe(layout, {});
  for (const Layout& child : layout.children) describe(child);
}

bool TableBuilder::noteBitmaps(const Layout& layout, const Column& column) {
  const bool hasBitmap = layout.hasValidity() && !column.validity.empty();
  if (hasBitmap) hasHadBitmap_[layout.index] = true;
  bool hasAll = !hasBitmap || format_.nodes[layout.index].nullable;
  for (size_t i = 0; i < layout.children.size(); ++i) hasAll &= noteBitmaps(layout.children[i], column.children[i]);
  return hasAll;
}

std::optional<int64_t> TableBuilder::append(const Column& table, Range rows, int64_t capacity, Pool& pool) {
  const bool hasBitmaps = noteBitmaps(format_.layout(), table);
  for (size_t i = 0; !table_.block && i < added_.size(); ++i) format_.nodes[i].nullable = hasHadBitmap_[i];
  std::ranges::fill(added_, Extent{});
  measure(format_.layout(), table, rows, added_.data());
  const int64_t bytes = format_.estimateBytes(added_);

  if (!table_.block) {
    if (bytes > capacity) return std::nullopt;
    // Rows that take no bytes must still not outgrow a length.
    open(capacity / std::max({bytes, std::ranges::max(added_, {}, &Extent::length).length / 8, int64_t{1}}), pool);
  } else {
    for (size_t i = 0; i < added_.size(); ++i) {
      const NodeHeader& room = table_.header[i];
      if (!hasBitmaps || filled_[i].length + added_[i].length > room.length ||
          filled_[i].dataBytes + added_[i].dataBytes > room.data.size) {
        return std::nullopt;
      }
    }
  }
  gx::append(format_.layout(), table, rows, sinks_.data());
  for (size_t i = 0; i < added_.size(); ++i) added_[i] += filled_[i];
  requireFilled(format_, sinks_, added_);
  filled_.swap(added_);
  return bytes;
}

void TableBuilder::open(int64_t times, Pool& pool) {
  times = std::max<int64_t>(times, 1);
  for (size_t i = 0; i < added_.size(); ++i) filled_[i] = {added_[i].length * times, added_[i].dataBytes * times};
  table_.size = format_.layOut(filled_, table_.header);
  table_.block = pool.allocate(table_.size);
  openSinks(format_, table_, sinks_);
  if (table_.block->size() >= kColdBytes) markCold(sinks_);
  std::ranges::fill(filled_, Extent{});
}

Packed TableBuilder::finish() {
  finishStreaming();
  const Packed roomy = std::exchange(table_, {});
  Packed table;
  table.size = format_.layOut(filled_, table.header);
  // The buffers move down within their block, unless that would leave much of it unused. They would also have to move
  // up if only the larger table was packed tightly.
  const auto movesUp = [](const NodeHeader& to, const NodeHeader& from) {
    return to.validity.offset > from.validity.offset || to.slots.offset > from.slots.offset ||
           to.data.offset > from.data.offset;
  };
  const bool staysInBlock = table.size <= roomy.size && table.size >= roomy.size - (roomy.size / 4) &&
                            std::ranges::equal(table.header, roomy.header, std::not_fn(movesUp));
  table.block = staysInBlock ? roomy.block : roomy.block->pool().allocate(table.size);
  for (size_t i = 0; i < table.header.size(); ++i) {
    for (const auto buffer : {&NodeHeader::validity, &NodeHeader::slots, &NodeHeader::data}) {
      uint8_t* to = table.block->data() + (table.header[i].*buffer).offset;
      const uint8_t* from = roomy.block->data() + (roomy.header[i].*buffer).offset;
      if (to != from) std::memmove(to, from, (table.header[i].*buffer).size);
    }
  }
  table.block->shrink(table.size);
  seal(format_, table);
  return table;
}

}  // namespace gx
