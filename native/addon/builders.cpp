#include <utility>
#include <vector>

#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/inputs.hpp"
#include "addon/jobs.hpp"
#include "addon/tables.hpp"
#include "rows/conformer.hpp"
#include "rows/table_builder.hpp"
#include "rows/validate.hpp"

namespace gx::addon {
namespace {

struct Builder {
  /// The layout, and the placement if that can refuse a row.
  Job job;
  TableBuilder table{*job.layout};
};

Builder& toBuilder(Napi::Value handle) { return *handle.As<Napi::External<Builder>>().Data(); }

Napi::Value createBuilder(const Napi::CallbackInfo& info) {
  auto* builder = new Builder{toJob(info[0].As<Napi::Object>()).job};
  return Napi::External<Builder>::New(info.Env(), builder, [](Napi::Env, Builder* unused) { delete unused; });
}

Napi::Value appendRows(const Napi::CallbackInfo& info) {
  auto& [job, table] = toBuilder(info[0]);
  std::vector<BufferRef> held;
  Input input = toInput(info[1], info[2], held);
  Conformer conformer;
  conformer.conform(*job.layout, input.table);
  validate(input.table, input.rows);
  if (job.placement.rule == Rule::ByColumn) {
    std::vector<uint16_t> ids(input.rows.count);
    place(job.placement, input.table, input.rows, 0, ids.data());
  }
  const int64_t bytes = table.append(input.table, input.rows, toInteger(info[3])).value_or(-1);
  return Napi::Number::New(info.Env(), static_cast<double>(bytes));
}

Napi::Value finishTable(const Napi::CallbackInfo& info) {
  const Packed table = toBuilder(info[0]).table.finish();
  return toWords(info.Env(), 0, {&table, 1}, WithBlocks::Yes);
}

}  // namespace

void exportBuilders(Napi::Env env, Napi::Object exports) {
  exports["createBuilder"] = exported(env, createBuilder);
  exports["appendRows"] = exported(env, appendRows);
  exports["finishTable"] = exported(env, finishTable);
}

}  // namespace gx::addon
