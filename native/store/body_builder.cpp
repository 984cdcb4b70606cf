#include "store/body_builder.hpp"

#include <algorithm>
#include <utility>

#include "rows/copy.hpp"
#include "rows/sinks.hpp"
#include "store/headers.hpp"

namespace gx {

BodyBuilder::BodyBuilder(const Layout& layout)
    : format_(layout, DictionaryMode::Trim), extents_(layout.nodeCount), sinks_(layout.nodeCount) {
  if (layout.hasDictionary) throw Error("INTERNAL", "a table with dictionaries cannot be packed in place");
  format_.describe(layout, {});
}

void BodyBuilder::describe(const Layout& layout, Column* column) {
  format_.describe(layout, {&column, 1});
  for (size_t i = 0; i < layout.children.size(); ++i) describe(layout.children[i], &column->children[i]);
}

std::optional<int64_t> BodyBuilder::add(Column& table, Range rows, int64_t capacity, Pool& pool) {
  describe(format_.layout(), &table);
  std::ranges::fill(extents_, Extent{});
  measure(format_.layout(), table, rows, extents_.data());
  table_.size = format_.layOut(extents_, table_.header);
  if (!body_.block) body_.block = pool.allocate(std::max(capacity, table_.size));
  if (table_.size > static_cast<int64_t>(body_.block->size()) - filled_) return std::nullopt;

  table_.block = slice(body_.block, filled_, table_.size);
  openSinks(format_, table_, sinks_);
  if (body_.block->size() >= kColdBytes) markCold(sinks_);
  append(format_.layout(), table, rows, sinks_.data());
  requireFilled(format_, sinks_, extents_);
  seal(format_, table_);
  table_.block.reset();
  encodeHeader(table_, body_.headers);
  filled_ += table_.size;
  body_.rows += rows.count;
  ++body_.tables;
  return table_.size;
}

Body BodyBuilder::finish() {
  finishStreaming();
  body_.block->shrink(std::exchange(filled_, 0));
  return std::exchange(body_, {});
}

}  // namespace gx
