#include "addon/tables.hpp"

#include "addon/blocks.hpp"
#include "addon/glue.hpp"

namespace gx::addon {

Napi::Value toWords(Napi::Env env, int64_t first, std::span<const Packed> tables, WithBlocks withBlocks) {
  constexpr size_t kTableWords = 3;
  size_t count = 1;
  for (const Packed& table : tables) count += kTableWords + (table.header.size() * NodeHeader::kWords);
  auto words = Napi::Float64Array::New(env, count);
  auto put = [next = words.Data()](auto... values) mutable { ((*next++ = static_cast<double>(values)), ...); };

  put(first);
  Blocks& blocks = *Blocks::of(env);
  for (const Packed& table : tables) {
    put(table.partition, table.block && withBlocks == WithBlocks::Yes ? blocks.add(table.block) : 0, table.size);
    for (const NodeHeader& node : table.header) {
      put(node.length, node.nullCount);
      for (const Region& region : {node.validity, node.slots, node.data}) put(region.offset, region.size);
    }
  }
  return words;
}

Napi::Value fromBody(Napi::Env env, const Body& body) {
  Napi::Object result = Napi::Object::New(env);
  result["block"] = addBlock(env, body.block);
  result["size"] = static_cast<double>(body.block->size());
  result["headers"] = toByteArray(env, body.headers);
  result["tables"] = static_cast<double>(body.tables);
  result["rows"] = static_cast<double>(body.rows);
  if (!body.savings.empty()) result["savings"] = toFloat64Array(env, body.savings);
  return result;
}

}  // namespace gx::addon
