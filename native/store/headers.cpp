#include "store/headers.hpp"

namespace gx {
namespace {

/// A node starts with its null count and, below that, these flags.
constexpr int64_t kHasLength = 1;
constexpr int64_t kHasBitmap = 2;
constexpr int64_t kHasData = 4;
constexpr int kFlagBits = 3;

/// No sum of sizes can overflow below these.
constexpr int64_t kMaxLength = int64_t{1} << 32;
constexpr int64_t kMaxBufferBytes = int64_t{1} << 40;
constexpr int64_t kMaxPartition = 65535;

[[noreturn]] void refuseHeader() { throw Error("CORRUPT_DATA", "a table's header is damaged"); }

void put(int64_t number, std::vector<uint8_t>& encoded) {
  for (; number >= 0x80; number >>= 7) encoded.push_back(static_cast<uint8_t>(number | 0x80));
  encoded.push_back(static_cast<uint8_t>(number));
}

int64_t take(Bytes& encoded, int64_t most) {
  constexpr int kMaxBits = 49;
  int64_t number = 0;
  for (int shift = 0; !encoded.empty() && shift < kMaxBits; shift += 7) {
    const uint8_t byte = encoded.front();
    encoded = encoded.subspan(1);
    number |= int64_t{byte & 0x7F} << shift;
    if (byte < 0x80 && number <= most) return number;
    if (byte < 0x80) break;
  }
  refuseHeader();
}

void decodeNode(const Layout& layout, Bytes& encoded, std::vector<NodeHeader>& header) {
  const int64_t first = take(encoded, kMaxLength << kFlagBits);
  const int64_t lengthBefore = header.empty() ? 0 : header.back().length;
  NodeHeader& node = header.emplace_back();
  node.nullCount = first >> kFlagBits;
  node.length = (first & kHasLength) != 0 ? take(encoded, kMaxLength) : lengthBefore;
  node.validity.size = (first & kHasBitmap) != 0 ? (node.length + 7) / 8 : 0;
  node.slots.size = layout.slotBytes(node.length);
  node.data.size = (first & kHasData) != 0 ? take(encoded, kMaxBufferBytes) : 0;
  if (node.slots.size > kMaxBufferBytes) refuseHeader();
  for (const Layout& child : layout.children) decodeNode(child, encoded, header);
}

}  // namespace

void encodeHeader(const Packed& table, std::vector<uint8_t>& encoded) {
  put(table.partition, encoded);
  int64_t lengthBefore = 0;
  for (const NodeHeader& node : table.header) {
    const bool hasLength = node.length != lengthBefore;
    // A bitmap without nulls has no size in the header, but keeps its room.
    const bool hasBitmap = node.slots.offset > node.validity.offset;
    const bool hasData = node.data.size > 0;
    put((node.nullCount << kFlagBits) | (hasLength ? kHasLength : 0) | (hasBitmap ? kHasBitmap : 0) |
            (hasData ? kHasData : 0),
        encoded);
    if (hasLength) put(node.length, encoded);
    if (hasData) put(node.data.size, encoded);
    lengthBefore = node.length;
  }
}

std::vector<Packed> decodeHeaders(const Layout& layout, Bytes encoded, size_t most) {
  std::vector<Packed> tables;
  while (!encoded.empty()) {
    if (tables.size() == most) refuseHeader();
    Packed& table = tables.emplace_back();
    table.partition = static_cast<uint32_t>(take(encoded, kMaxPartition));
    table.header.reserve(layout.nodeCount);
    decodeNode(layout, encoded, table.header);
    table.size = placeBuffers(table.header);
    for (NodeHeader& node : table.header) node.setNullCount(node.nullCount);
  }
  return tables;
}

}  // namespace gx
