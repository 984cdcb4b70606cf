#include "addon/inputs.hpp"

#include <cmath>
#include <utility>

#include "addon/blocks.hpp"
#include "addon/glue.hpp"
#include "addon/layouts.hpp"
#include "rows/packed.hpp"

namespace gx::addon {
namespace {

/// Reads whole numbers from a Float64Array, or from its bytes.
class Words {
 public:
  explicit Words(Napi::Value words) : bytes_(toBytes(words)) {}

  int64_t next() {
    constexpr double kLargest = 0x1p53;
    const double word = isAtEnd() ? NAN : load<double>(bytes_.data(), next_++);
    if (!(std::abs(word) < kLargest) || word != std::trunc(word)) {
      throw Error("CORRUPT_DATA", "a table's header is damaged");
    }
    return static_cast<int64_t>(word);
  }

  [[nodiscard]] bool isAtEnd() const { return next_ >= bytes_.size() / sizeof(double); }

 private:
  Bytes bytes_;
  size_t next_ = 0;
};

class InputReader {
 public:
  InputReader(Napi::Value words, Napi::Value objects, std::vector<BufferRef>& held, BackingStores* stores = nullptr)
      : words_(words), objects_(objects.As<Napi::Array>()), held_(held), stores_(stores) {}

  std::vector<Input> readAll() {
    std::vector<Input> inputs;
    while (!words_.isAtEnd()) inputs.push_back(readInput());
    return inputs;
  }

  Input readInput() {
    Input input;
    input.rows = {words_.next(), words_.next()};
    if (words_.next() != 0 || layout_ == nullptr) layout_ = &toLayout(nextObject());
    input.isPacked = words_.next() != 0;
    if (input.isPacked) {
      const Buffer& block = *held_.emplace_back(Blocks::of(objects_.Env())->get(words_.next()));
      input.table = unpack(*layout_, toHeader(*layout_, nextObject()), {block.data(), block.size()});
    } else {
      byAddress_ = words_.next() != 0;
      input.table = readColumn(*layout_);
    }
    if (const int64_t chosen = words_.next(); chosen >= 0) {
      const std::vector<Column> columns = std::exchange(input.table.children, {});
      for (int64_t i = 0; i < chosen; ++i) input.table.children.push_back(columns.at(words_.next()));
    }
    return input;
  }

 private:
  static constexpr int64_t kBytePerBit = 1;
  static constexpr int64_t kHasValidity = 2;
  static constexpr int64_t kHasSlots = 4;

  Column readColumn(const Layout& layout) {
    Column column;
    column.layout = &layout;
    column.length = words_.next();
    column.nullCount = words_.next();
    column.bitOffset = words_.next();
    const int64_t flags = words_.next();
    const int64_t parts = words_.next();
    column.bytePerBit = (flags & kBytePerBit) != 0;
    if ((flags & kHasValidity) != 0) column.validity = nextBuffer();
    if ((flags & kHasSlots) != 0) column.slots = nextBuffer();
    if (layout.kind == Kind::Dictionary) {
      for (int64_t chunk = 0; chunk < parts; ++chunk) column.children.push_back(readColumn(layout.children[0]));
      return column;
    }
    for (int64_t part = 0; part < parts; ++part) column.data.push_back(nextBuffer());
    if (layout.kind == Kind::Bytes || layout.kind == Kind::DenseUnion) column.data.resize(1);
    column.children.reserve(layout.children.size());
    for (const Layout& child : layout.children) column.children.push_back(readColumn(child));
    return column;
  }

  Napi::Value nextObject() { return objects_.Get(nextObject_++); }

  Bytes nextBuffer() {
    const Napi::Value buffer = nextObject();
    if (!byAddress_ || !buffer.IsObject()) return stores_ == nullptr ? toBytes(buffer) : stores_->hold(buffer);
    const auto extent = buffer.As<Napi::Object>();
    return {toPointer<const uint8_t*>(extent.Get("ptr")), static_cast<size_t>(toInteger(extent.Get("byteLength")))};
  }

  Words words_;
  Napi::Array objects_;
  std::vector<BufferRef>& held_;
  BackingStores* stores_;
  const Layout* layout_ = nullptr;
  bool byAddress_ = false;
  uint32_t nextObject_ = 0;
};

}  // namespace

std::vector<NodeHeader> toHeader(const Layout& layout, Napi::Value header) {
  Words words(header);
  std::vector<NodeHeader> nodes(layout.nodeCount);
  for (NodeHeader& node : nodes) {
    node.length = words.next();
    node.nullCount = words.next();
    for (Region* region : {&node.validity, &node.slots, &node.data}) *region = {words.next(), words.next()};
  }
  return nodes;
}

std::vector<Input> toInputs(Napi::Value spec, std::vector<BufferRef>& held, BackingStores* stores) {
  const auto object = spec.As<Napi::Object>();
  return InputReader(object.Get("words"), object.Get("objects"), held, stores).readAll();
}

Input toInput(Napi::Value words, Napi::Value objects, std::vector<BufferRef>& held) {
  return InputReader(words, objects, held).readInput();
}

}  // namespace gx::addon
