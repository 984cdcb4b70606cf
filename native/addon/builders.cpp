#include <utility>
#include <vector>

#include "addon/arenas.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/inputs.hpp"
#include "addon/jobs.hpp"
#include "addon/layouts.hpp"
#include "addon/tables.hpp"
#include "rows/conformer.hpp"
#include "rows/table_builder.hpp"
#include "rows/validate.hpp"
#include "store/body_builder.hpp"

namespace gx::addon {
namespace {

struct Builder {
  /// The layout, and the placement if that can refuse a row.
  Job job;
  TableBuilder table{*job.layout};
};

/// JavaScript keeps the layout alive for as long as it uses the handle.
struct LaidOutBodyBuilder {
  const Layout* layout;
  BodyBuilder body{*layout};
};

/// The rows in the second and third arguments, conformed to `layout` and validated.
struct CheckedRows {
  CheckedRows(const Layout& layout, const Napi::CallbackInfo& info) : input(toInput(info[1], info[2], held)) {
    conformer.conform(layout, input.table);
    validate(input.table, input.rows);
  }

  std::vector<BufferRef> held;
  Input input;
  Conformer conformer;
};

Napi::Value createBuilder(const Napi::CallbackInfo& info) {
  return toHandle(info.Env(), new Builder{toJob(info[0].As<Napi::Object>()).job});
}

Napi::Value appendRows(const Napi::CallbackInfo& info) {
  auto& [job, table] = fromHandle<Builder>(info[0]);
  const CheckedRows checked(*job.layout, info);
  const Input& input = checked.input;
  if (job.placement.rule == Rule::ByColumn) {
    std::vector<uint16_t> ids(input.rows.count);
    place(job.placement, input.table, input.rows, 0, ids.data());
  }
  const int64_t bytes = table.append(input.table, input.rows, toInteger(info[3]), *toHostPool(info[4])).value_or(-1);
  return Napi::Number::New(info.Env(), static_cast<double>(bytes));
}

Napi::Value finishTable(const Napi::CallbackInfo& info) {
  const Packed table = fromHandle<Builder>(info[0]).table.finish();
  return toWords(info.Env(), 0, {&table, 1}, WithBlocks::Yes);
}

Napi::Value createBodyBuilder(const Napi::CallbackInfo& info) {
  return toHandle(info.Env(), new LaidOutBodyBuilder{&toLayout(info[0])});
}

Napi::Value addTable(const Napi::CallbackInfo& info) {
  auto& [layout, body] = fromHandle<LaidOutBodyBuilder>(info[0]);
  CheckedRows checked(*layout, info);
  const int64_t bytes =
      body.add(checked.input.table, checked.input.rows, toInteger(info[3]), *toHostPool(info[4])).value_or(-1);
  return Napi::Number::New(info.Env(), static_cast<double>(bytes));
}

Napi::Value finishBody(const Napi::CallbackInfo& info) {
  return fromBody(info.Env(), fromHandle<LaidOutBodyBuilder>(info[0]).body.finish());
}

}  // namespace

void exportBuilders(Napi::Env env, Napi::Object exports) {
  exports["createBuilder"] = exported(env, createBuilder);
  exports["appendRows"] = exported(env, appendRows);
  exports["finishTable"] = exported(env, finishTable);
  exports["createBodyBuilder"] = exported(env, createBodyBuilder);
  exports["addTable"] = exported(env, addTable);
  exports["finishBody"] = exported(env, finishBody);
}

}  // namespace gx::addon
