#include "rows/piece.hpp"

#include <algorithm>
#include <string>

#include "rows/sinks.hpp"

namespace gx {
namespace {

/// The most that an ArrayBuffer holds on Node 20. src/table/size-limit.ts repeats it.
constexpr int64_t kMaxTableBytes = int64_t{1} << 32;

}  // namespace

Piece::Piece(const Target& target, uint32_t partition, std::pmr::memory_resource& scratch)
    : target_(&target), extents_(target.nodes.size(), &scratch), sinks_(&scratch) {
  packed_.partition = partition;
}

void Piece::reserve(const Selection& selection, std::span<const Extent> needed) {
  for (size_t i = 0; i < extents_.size(); ++i) extents_[i] += needed[i];
  if (target_->layout().hasDictionary) selections_.push_back(selection);
}

template <typename Rows>
void Piece::noteCodes(const Layout& layout, const Column& column, Rows rows) {
  if (!layout.hasDictionary) return;
  if (layout.kind == Kind::Dictionary) {
    // A dictionary inside another's values has no length yet, and so errs towards noting them.
    if (!target_->trims(target_->nodes[layout.index], extents_[layout.index].length)) return;
    std::vector<uint32_t>& codes = values_[layout.index].codes;
    for (int64_t i = 0; i < rows.count; ++i) {
      if (!column.isNull(rows[i])) codes.push_back(column.code(rows[i]));
    }
  }
  forEachChild(column, rows, [&](size_t child, auto childRows) {
    noteCodes(layout.children[child], column.children[child], childRows);
  });
}

template <typename Visit>
void Piece::forEachValue(const Target::Node& node, const Visit& visit) {
  const Values& values = values_[node.layout->index];
  const Dictionary& dictionary = target_->dictionary(*node.layout);
  if (!values.trimmed) dictionary.forEachValue({0, dictionary.size()}, visit);
  for (const uint32_t code : values.codes) dictionary.forEachValue({code, 1}, visit);
}

void Piece::chooseValues(const Target::Node& node) {
  const Layout& layout = *node.layout;
  Values& values = values_[layout.index];
  values.trimmed = target_->trims(node, extents_[layout.index].length);
  if (!values.trimmed) values.codes.clear();
  std::ranges::sort(values.codes);
  values.codes.erase(std::ranges::unique(values.codes).begin(), values.codes.end());

  forEachValue(node, [&](const Column& source, Range rows) {
    noteCodes(layout.children[0], source, rows);
    measure(layout.children[0], source, rows, extents_.data());
  });
}

Packed& Piece::layOut() {
  const auto& nodes = target_->nodes;
  for (const Selection& selection : selections_)
    selection.withRows([&](auto rows) { noteCodes(target_->layout(), *selection.input, rows); });
  // Depth-first order: an outer dictionary's choice decides which rows an inner one has.
  for (const Target::Node& node : nodes) {
    if (node.layout->kind == Kind::Dictionary) chooseValues(node);
  }

  packed_.size = target_->layOut(extents_, packed_.header);
  if (packed_.size > kMaxTableBytes) {
    throw Error("LIMIT_EXCEEDED", "a table of " + std::to_string(packed_.size) +
                                      " bytes is larger than the limit of 4 GiB; use smaller tables");
  }
  return packed_;
}

void Piece::open(bool isCold) {
  sinks_.resize(target_->nodes.size());
  openSinks(*target_, packed_, sinks_);
  if (isCold) markCold(sinks_);
  for (const auto& [node, values] : values_) {
    if (values.trimmed) sinks_[node].keptCodes = &values.codes;
  }
}

Packed Piece::finish() {
  for (const auto& [index, values] : values_) {
    const Target::Node& node = target_->nodes[index];
    forEachValue(node,
                 [&](const Column& source, Range rows) { append(node.layout->children[0], source, rows, sinks()); });
  }
  requireFilled(*target_, sinks_, extents_);
  seal(*target_, packed_);
  return std::move(packed_);
}

}  // namespace gx
