#include "rows/dictionary.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <unordered_map>

#include "rows/flaw.hpp"
#include "rows/identity.hpp"

namespace gx {
namespace {

struct Identity {
  size_t operator()(Cell value) const { return identityHash<kMaxDepth>(value); }
  bool operator()(Cell a, Cell b) const { return isSameValue<kMaxDepth>(a, b); }
};

}  // namespace

bool isSameView(const Column& a, const Column& b) {
  const auto same = [](Bytes x, Bytes y) { return x.data() == y.data() && x.size() == y.size(); };
  return a.layout == b.layout && a.length == b.length && a.bitOffset == b.bitOffset && same(a.validity, b.validity) &&
         same(a.slots, b.slots) && std::ranges::equal(a.data, b.data, same) &&
         std::ranges::equal(a.children, b.children, isSameView);
}

DictionarySources::DictionarySources(std::span<Column* const> columns) {
  for (Column* column : columns) {
    if (owners.empty() || !std::ranges::equal(owners.back()->children, column->children, isSameView)) {
      owners.push_back(column);
      for (Column& chunk : column->children) chunks.push_back(&chunk);
    }
    ownerOf.push_back(owners.size() - 1);
  }
}

Codes positionsInOrder(const Layout& layout, std::span<const Codes> orders, size_t size) {
  std::vector<Codes> followers(size);
  Codes waitingFor(size);
  for (const Codes& codes : orders) {
    for (size_t i = 1; i < codes.size(); ++i) {
      if (codes[i - 1] == codes[i]) continue;
      followers[codes[i - 1]].push_back(codes[i]);
      ++waitingFor[codes[i]];
    }
  }
  std::priority_queue<uint32_t, Codes, std::greater<>> ready;
  for (uint32_t code = 0; code < size; ++code) {
    if (waitingFor[code] == 0) ready.push(code);
  }

  Codes positions(size);
  uint32_t placed = 0;
  while (!ready.empty()) {
    const uint32_t code = ready.top();
    ready.pop();
    positions[code] = placed++;
    for (const uint32_t follower : followers[code]) {
      if (--waitingFor[follower] == 0) ready.push(follower);
    }
  }
  if (placed < size) layout.fail("SCHEMA_MISMATCH", "has ordered dictionaries whose orders conflict");
  return positions;
}

Dictionary::Dictionary(const Layout& layout, std::span<Column* const> columns, DictionaryMode mode) {
  for (Column* column : columns) column->valueCount = referentsOf(*column);
  const DictionarySources sources(columns);
  sources_ = sources.chunks;
  if (sources_.size() == 1 && mode != DictionaryMode::Extend) {
    size_ = sources_[0]->length;
    return;
  }

  merge(sources.owners);
  if (layout.ordered && codes_.size() > 1) restoreOrder(layout);
  // The first dictionary of an Extend is the result of the one before, so its codes start out as 0, 1, 2...
  if (mode == DictionaryMode::Extend && codes_.size() > 1 && !codes_[0].empty() &&
      codes_[0].back() >= codes_[0].size()) {
    layout.fail("SCHEMA_MISMATCH", "has an ordered dictionary that gains values before those already written");
  }
  for (size_t i = 0; i < columns.size(); ++i) columns[i]->codes = codes_[sources.ownerOf[i]].data();
}

void Dictionary::merge(std::span<Column* const> owners) {
  std::unordered_map<Cell, uint32_t, Identity, Identity> known;
  for (const Column* owner : owners) {
    Codes& codes = codes_.emplace_back();
    for (const Column& chunk : owner->children) {
      for (int64_t row = 0; row < chunk.length; ++row) {
        const auto [entry, isNew] = known.try_emplace({&chunk, row}, static_cast<uint32_t>(values_.size()));
        if (isNew) values_.push_back({&chunk, row});
        codes.push_back(entry->second);
      }
    }
  }
  size_ = static_cast<int64_t>(values_.size());
}

void Dictionary::restoreOrder(const Layout& layout) {
  const Codes positions = positionsInOrder(layout, codes_, values_.size());
  const std::vector<Cell> unsorted = values_;
  for (size_t code = 0; code < unsorted.size(); ++code) values_[positions[code]] = unsorted[code];
  for (Codes& codes : codes_) {
    for (uint32_t& code : codes) code = positions[code];
  }
}

}  // namespace gx
