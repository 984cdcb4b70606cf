#include "rows/target.hpp"

#include <algorithm>
#include <vector>

namespace gx {

Target::Target(const Layout& layout, std::span<Column* const> inputs, DictionaryMode mode) : Format(layout, mode) {
  survey(layout, inputs);
}

void Target::survey(const Layout& layout, std::span<Column* const> columns) {
  Node& node = describe(layout, columns);
  if (layout.kind != Kind::Dictionary) {
    for (size_t child = 0; child < layout.children.size(); ++child)
      survey(layout.children[child], childrenAt(columns, child));
    return;
  }
  const Dictionary& values = dictionaries_.try_emplace(layout.index, layout, columns, mode).first->second;
  survey(layout.children[0], values.sources());
  std::vector<Extent> extents(nodes.size());
  values.forEachValue({0, values.size()}, [&](const Column& source, Range rows) {
    measure(layout.children[0], source, rows, extents.data());
  });
  node.isNarrowed = std::ranges::any_of(columns, &Column::isNarrowed);
  node.dictionarySize = values.size();
  node.dictionaryBytes = estimateBytes(extents);
}

}  // namespace gx
