#include "rows/piece.hpp"

#include <algorithm>
#include <cstring>

namespace gx {
namespace {

/// Padding is cleared so that a pooled buffer's earlier contents never travel.
uint8_t* prepare(uint8_t* body, Region region, bool clearAll) {
  const int64_t kept = clearAll ? 0 : region.size;
  std::memset(body + region.offset + kept, 0, padded(region.size) - kept);
  return body + region.offset;
}

}  // namespace

Piece::Piece(const Target& target, uint32_t partition, std::pmr::memory_resource& scratch)
    : target_(&target), extents_(target.nodes.size(), &scratch), cursors_(&scratch) {
  packed_.partition = partition;
}

void Piece::reserve(const Run& run, std::span<const Extent> needed) {
  for (size_t i = 0; i < extents_.size(); ++i) {
    extents_[i].length += needed[i].length;
    extents_[i].dataBytes += needed[i].dataBytes;
  }
  if (target_->layout().hasDictionary) runs_.push_back(run);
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

void Piece::allocate(Pool& pool) {
  const auto& nodes = target_->nodes;
  for (const Run& run : runs_) run.withRows([&](auto rows) { noteCodes(target_->layout(), *run.input, rows); });
  // Depth-first order: an outer dictionary's choice decides which rows an inner one has.
  for (const Target::Node& node : nodes) {
    if (node.layout->kind == Kind::Dictionary) chooseValues(node);
  }

  packed_.body = pool.allocate(target_->layOut(extents_, packed_.header));
  uint8_t* body = packed_.body->data();
  cursors_.resize(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Layout& layout = *nodes[i].layout;
    const NodeHeader& header = packed_.header[i];
    Cursor& cursor = cursors_[i];
    if (nodes[i].nullable) cursor.validity = prepare(body, header.validity, true);
    cursor.slots = prepare(body, header.slots, layout.kind == Kind::Bits);
    cursor.data = prepare(body, header.data, false);
    cursor.dataSize = header.data.size;
    if (layout.kind == Kind::Bytes || layout.kind == Kind::List) std::memset(cursor.slots, 0, layout.width);
    if (layout.kind == Kind::Dictionary && values_[i].trimmed) cursor.keptCodes = &values_[i].codes;
  }
}

Packed Piece::finish() {
  for (const Target::Node& node : target_->nodes) {
    const Layout& layout = *node.layout;
    if (layout.kind == Kind::Dictionary) {
      forEachValue(node,
                   [&](const Column& source, Range rows) { append(layout.children[0], source, rows, cursors()); });
    }
    NodeHeader& header = packed_.header[layout.index];
    int64_t valid = layout.kind == Kind::Null ? 0 : header.length;
    if (node.nullable) valid = countSetBits(cursors_[layout.index].validity, 0, header.length);
    header.setNullCount(header.length - valid);
  }
  return std::move(packed_);
}

}  // namespace gx
