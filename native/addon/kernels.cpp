#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/jobs.hpp"
#include "addon/tables.hpp"
#include "addon/task.hpp"
#include "common/simd.hpp"
#include "partition/cuda/merge.hpp"
#include "partition/sort.hpp"

namespace gx::addon {
namespace {

Napi::Value fromOutcome(Napi::Env env, const Outcome& outcome) {
  return toWords(env, outcome.rowsTaken, outcome.pieces, WithBlocks::Yes);
}

Napi::Value pack(const Napi::CallbackInfo& info) {
  return runJob(info[0].As<Napi::Object>(), [](HeldJob& held) { return held(); }, fromOutcome);
}

Napi::Value packNow(const Napi::CallbackInfo& info) {
  return fromOutcome(info.Env(), toJob(info[0].As<Napi::Object>())());
}

Napi::Value toNumbers(Napi::Env env, std::span<const int64_t> numbers) {
  auto array = Napi::Float64Array::New(env, numbers.size());
  std::ranges::transform(numbers, array.Data(), [](int64_t number) { return static_cast<double>(number); });
  return array;
}

Napi::Value isSorted(const Napi::CallbackInfo& info) {
  return runJob(
      info[0].As<Napi::Object>(),
      [](HeldJob& held) {
        return held.onDevice.device == nullptr ? validateSorted(held.job.inputs, held.job.order)
                                               : validateSorted(held.job, held.onDevice);
      },
      [](Napi::Env env, bool sorted) { return Napi::Boolean::New(env, sorted); });
}

Napi::Value fromCut(Napi::Env env, MergeCut cut) {
  cut.counts.push_back(static_cast<int64_t>(cut.last));
  return toNumbers(env, cut.counts);
}

Napi::Value cutForMerge(const Napi::CallbackInfo& info) {
  const auto spec = info[0].As<Napi::Object>();
  HeldJob held = toJob(spec);
  const int64_t rows = toInteger(info[1]);
  if (held.onDevice.device == nullptr) return fromCut(info.Env(), cutMerge(held.job.inputs, held.job.order, rows));
  return runInBackground(
      spec, [held = std::move(held), rows]() mutable { return cutMerge(held.job, held.onDevice, rows); }, fromCut);
}

Napi::Value findEqualRows(const Napi::CallbackInfo& info) {
  const HeldJob held = toJob(info[0].As<Napi::Object>());
  const Range rows = equalRows(held.job.inputs.at(0), held.job.order, toInteger(info[1]));
  return toNumbers(info.Env(), std::array{rows.first, rows.count});
}

}  // namespace

void exportKernels(Napi::Env env, Napi::Object exports) {
  exports["pack"] = exported(env, pack);
  exports["packNow"] = exported(env, packNow);
  exports["isSorted"] = exported(env, isSorted);
  exports["cutForMerge"] = exported(env, cutForMerge);
  exports["findEqualRows"] = exported(env, findEqualRows);
  exports["simd"] = kSimdNames.at(static_cast<size_t>(simd()));
}

}  // namespace gx::addon
