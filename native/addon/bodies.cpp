#include <utility>
#include <vector>

#include "addon/blocks.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/inputs.hpp"
#include "addon/layouts.hpp"
#include "addon/tables.hpp"
#include "addon/task.hpp"
#include "store/body.hpp"
#include "store/headers.hpp"

namespace gx::addon {
namespace {

/// The arguments of gatherBody in src/native/types.ts, with references to the blocks that they name.
class Gathering {
 public:
  explicit Gathering(const Napi::CallbackInfo& info)
      : layout_(&toLayout(info[0])), headers_(toVector<std::vector<uint8_t>>(info[2])), joins_(toBool(info[3])) {
    struct Part {
      double block, file, offset, size, headerSize, checksum;
    };
    const auto whole = [](double number) { return static_cast<int64_t>(number); };
    for (const Part& part : toVector<std::vector<Part>>(info[1])) {
      parts_.push_back({part.block > 0 ? Blocks::of(info.Env())->get(whole(part.block)) : nullptr,
                        static_cast<int>(part.file), whole(part.offset), whole(part.size), whole(part.headerSize),
                        static_cast<uint32_t>(part.checksum)});
    }
  }

  Body operator()() const { return gatherBody(*layout_, parts_, headers_, joins_); }

 private:
  const Layout* layout_;
  std::vector<BodyPart> parts_;
  std::vector<uint8_t> headers_;
  bool joins_;
};

Napi::Value gather(const Napi::CallbackInfo& info) {
  Napi::Object held = Napi::Object::New(info.Env());
  held["layout"] = info[0];
  return runInBackground(held, Gathering(info), fromBody);
}

Napi::Value gatherNow(const Napi::CallbackInfo& info) { return fromBody(info.Env(), Gathering(info)()); }

Napi::Value encodeHeaders(const Napi::CallbackInfo& info) {
  const auto headers = info[1].As<Napi::Array>();
  std::vector<uint8_t> encoded;
  Packed table;
  table.partition = static_cast<uint32_t>(toInteger(info[2]));
  for (uint32_t i = 0; i < headers.Length(); ++i) {
    table.header = toHeader(toLayout(info[0]), headers.Get(i));
    encodeHeader(table, encoded);
  }
  return toByteArray(info.Env(), encoded);
}

Napi::Value describeBody(const Napi::CallbackInfo& info) {
  const auto tables = tablesIn(toLayout(info[0]), toBuffer(info[1]), toBytes(info[2]), toInteger(info[3]));
  return toWords(info.Env(), 0, tables, WithBlocks::No);
}

}  // namespace

void exportBodies(Napi::Env env, Napi::Object exports) {
  exports["gatherBody"] = exported(env, gather);
  exports["gatherBodyNow"] = exported(env, gatherNow);
  exports["encodeHeaders"] = exported(env, encodeHeaders);
  exports["describeBody"] = exported(env, describeBody);
}

}  // namespace gx::addon
