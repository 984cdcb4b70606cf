#include "store/run.hpp"

#include "store/headers.hpp"

namespace gx {

Run::Run(std::span<const Packed> pieces) {
  const auto number = [](auto value) { return static_cast<double>(value); };
  index.reserve(pieces.size());
  for (const Packed& piece : pieces) {
    const BufferRef& block = piece.block->whole() ? piece.block->whole() : piece.block;
    if (blocks.empty() || blocks.back() != block) blocks.push_back(block);
    const size_t headerOffset = headers.size();
    encodeHeader(piece, headers);
    index.push_back({number(index.size()), number(piece.partition), number(piece.header[0].length),
                     number(blocks.size() - 1), number(piece.block->data() - block->data()), number(piece.size),
                     number(headerOffset), number(headers.size() - headerOffset)});
  }
}

}  // namespace gx
