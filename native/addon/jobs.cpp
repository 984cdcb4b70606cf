#include "addon/jobs.hpp"

#include "addon/arenas.hpp"
#include "addon/glue.hpp"
#include "addon/inputs.hpp"
#include "addon/layouts.hpp"

namespace gx::addon {
namespace {

std::vector<SortKey> toKeys(Napi::Value value) {
  std::vector<SortKey> keys;
  const auto array = value.As<Napi::Array>();
  for (uint32_t i = 0; i < array.Length(); ++i) {
    const auto key = array.Get(i).As<Napi::Object>();
    keys.push_back({static_cast<size_t>(toInteger(key.Get("column"))), toBool(key.Get("descending")),
                    toBool(key.Get("nullsFirst"))});
  }
  return keys;
}

void addDevice(Napi::Object spec, DeviceJob& job) {
  job.device = &toDevice(spec.Get("device"));
  job.emptyNulls = toBool(spec.Get("emptyNulls"));

  if (const Napi::Value into = spec.Get("into"); into.IsTypedArray())
    job.into = toVector<DevicePieces::Addresses>(into);
}

Placement toPlacement(Napi::Object spec, std::vector<BufferRef>& held) {
  Placement placement;
  placement.rule = static_cast<Rule>(toInteger(spec.Get("rule")));
  placement.partitions = static_cast<uint32_t>(toInteger(spec.Get("partitions")));
  placement.seed = static_cast<uint32_t>(toInteger(spec.Get("seed")));
  placement.keys = toKeys(spec.Get("keys"));
  if (placement.rule == Rule::Range) placement.boundaries = toInputs(spec.Get("boundaries"), held).at(0).table;
  placement.ties = toVector<std::vector<uint32_t>>(spec.Get("ties"));
  return placement;
}

Arrangement toArrangement(Napi::Object spec) {
  const auto field = [spec](const char* name) { return toInteger(spec.Get(name)); };
  return {static_cast<uint32_t>(field("buckets")), field("blockBytes"), field("ownBlockBytes"), {}};
}

void addArenas(Napi::Array arenas, Arrangement& arrangement) {
  for (uint32_t i = 0; i < arenas.Length(); ++i) {
    const auto pair = arenas.Get(i).As<Napi::Array>();
    arrangement.pools[toInteger(pair.Get(0U))] = toHostPool(pair.Get(1U));
  }
}

}  // namespace

HeldJob toJob(Napi::Object spec, BackingStores* stores) {
  HeldJob result;
  Job& job = result.job;
  job.layout = &toLayout(spec.Get("layout"));
  job.inputs = toInputs(spec.Get("inputs"), result.onDevice.blocks, stores);
  if (spec.Get("device").IsNumber()) addDevice(spec, result.onDevice);
  for (const BufferRef& block : result.onDevice.blocks) {
    if (block->pool().device() != result.onDevice.device) throw Error("INTERNAL", "an input is in the wrong memory");
  }
  if (const Napi::Value placement = spec.Get("placement"); placement.IsObject())
    job.placement = toPlacement(placement.As<Napi::Object>(), result.boundaries);
  if (const Napi::Value order = spec.Get("order"); order.IsArray()) job.order = toKeys(order);
  job.picks = toVector<std::vector<uint32_t>>(spec.Get("picks"));
  if (const Napi::Value threads = spec.Get("threads"); threads.IsNumber()) job.threads = toInteger(threads);
  job.together = toBool(spec.Get("together"));
  job.keepEmpty = toBool(spec.Get("keepEmpty"));
  if (const Napi::Value mode = spec.Get("dictionaries"); mode.IsNumber()) {
    job.dictionaries = static_cast<DictionaryMode>(toInteger(mode));
  }
  if (const Napi::Value bytes = spec.Get("pieceBytes"); bytes.IsNumber()) job.pieceBytes = toInteger(bytes);
  if (const Napi::Value bytes = spec.Get("budgetBytes"); bytes.IsNumber()) job.budgetBytes = toInteger(bytes);
  if (const Napi::Value given = spec.Get("arrangement"); given.IsObject())
    job.arrangement = toArrangement(given.As<Napi::Object>());
  if (const Napi::Value arenas = spec.Get("arenas"); arenas.IsArray() && result.onDevice.device == nullptr)
    addArenas(arenas.As<Napi::Array>(), job.arrangement);
  return result;
}

}  // namespace gx::addon
