// Arrow C++ as the other side of the C Device interface. Batches are handles, and structs are Uint8Arrays.
#include <arrow/array.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <napi.h>

#include <memory>
#include <utility>

namespace {

using Call = const Napi::CallbackInfo&;
using Batch = std::shared_ptr<arrow::RecordBatch>;

void check(Call call, const arrow::Status& status) {
  if (!status.ok()) throw Napi::Error::New(call.Env(), status.ToString());
}

template <typename T>
T valueOf(Call call, arrow::Result<T> result) {
  check(call, result.status());
  return result.MoveValueUnsafe();
}

Napi::Value toHandle(Call call, Batch batch) {
  return Napi::External<Batch>::New(call.Env(), new Batch(std::move(batch)), [](Napi::Env, Batch* old) { delete old; });
}

Batch& batchAt(Call call, size_t index) { return *call[index].As<Napi::External<Batch>>().Data(); }

int64_t numberAt(Call call, size_t index) { return call[index].As<Napi::Number>().Int64Value(); }

template <typename Struct>
Struct* structAt(Call call, size_t index) {
  return reinterpret_cast<Struct*>(call[index].As<Napi::Uint8Array>().Data());
}

Napi::Value readStream(Call call) {
  const auto file = valueOf(call, arrow::io::ReadableFile::Open(call[0].As<Napi::String>().Utf8Value()));
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  const auto reader = valueOf(call, arrow::ipc::RecordBatchStreamReader::Open(file, options));
  Napi::Array handles = Napi::Array::New(call.Env());
  for (const Batch& batch : valueOf(call, reader->ToRecordBatches())) handles[handles.Length()] = toHandle(call, batch);
  return handles;
}

Napi::Value rowsOf(Call call) { return Napi::Number::New(call.Env(), batchAt(call, 0)->num_rows()); }

Napi::Value slice(Call call) { return toHandle(call, batchAt(call, 0)->Slice(numberAt(call, 1), numberAt(call, 2))); }

void drop(Call call) { batchAt(call, 0).reset(); }

void exportBatch(Call call) {
  check(call, arrow::ExportDeviceRecordBatch(*batchAt(call, 0), nullptr, structAt<ArrowDeviceArray>(call, 1),
                                             structAt<ArrowSchema>(call, 2)));
}

/// Some of the rows, by an offset in the root alone.
void exportWithOffset(Call call) {
  const auto rows = valueOf(call, batchAt(call, 0)->ToStructArray())->Slice(numberAt(call, 3), numberAt(call, 4));
  check(call, arrow::ExportDeviceArray(*rows, nullptr, structAt<ArrowDeviceArray>(call, 1)));
  check(call, arrow::ExportSchema(*batchAt(call, 0)->schema(), structAt<ArrowSchema>(call, 2)));
}

Napi::Value importBatch(Call call) {
  Batch batch = valueOf(
      call, arrow::ImportDeviceRecordBatch(structAt<ArrowDeviceArray>(call, 0), structAt<ArrowSchema>(call, 1)));
  check(call, batch->ValidateFull());
  return toHandle(call, std::move(batch));
}

/// Empty if the two batches are equal, metadata included.
Napi::Value difference(Call call) {
  const Batch& actual = batchAt(call, 0);
  const Batch& expected = batchAt(call, 1);
  if (!actual->schema()->Equals(*expected->schema(), true)) {
    return Napi::String::New(call.Env(), actual->schema()->ToString(true) + "\n" + expected->schema()->ToString(true));
  }
  const bool isEqual = actual->Equals(*expected, false, arrow::EqualOptions::Defaults().nans_equal(true));
  return Napi::String::New(call.Env(), isEqual ? "" : actual->ToString() + expected->ToString());
}

/// An export's own bookkeeping counts too, until it is released.
Napi::Value bytesAllocated(Call call) {
  return Napi::Number::New(call.Env(), arrow::default_memory_pool()->bytes_allocated());
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  const auto add = [&](const char* name, auto function) { exports[name] = Napi::Function::New(env, function, name); };
  add("readStream", readStream);
  add("rowsOf", rowsOf);
  add("slice", slice);
  add("drop", drop);
  add("exportBatch", exportBatch);
  add("exportWithOffset", exportWithOffset);
  add("importBatch", importBatch);
  add("difference", difference);
  add("bytesAllocated", bytesAllocated);
  return exports;
}

}  // namespace

NODE_API_MODULE(arrow_peer, init)
