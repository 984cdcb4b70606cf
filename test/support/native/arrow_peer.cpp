// Arrow C++ as the other side of the C Device interface. Batches are handles, and structs are Uint8Arrays.
#include <arrow/array.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <napi.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "arrow_cuda.hpp"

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

/// Leaves the buffers on the device. The third argument copies some to the host, given an address and a size.
Napi::Value importFromCuda(Call call) {
  const auto memory = std::make_shared<CudaMemory>(call[2].As<Napi::Function>());
  const auto mapper = [&](ArrowDeviceType, int64_t) { return std::shared_ptr<arrow::MemoryManager>(memory); };
  return toHandle(call, valueOf(call, arrow::ImportDeviceRecordBatch(structAt<ArrowDeviceArray>(call, 0),
                                                                     structAt<ArrowSchema>(call, 1), mapper)));
}

Napi::Value toHost(Call call) {
  Batch batch = valueOf(call, batchAt(call, 0)->CopyTo(arrow::default_cpu_memory_manager()));
  check(call, batch->ValidateFull());
  return toHandle(call, std::move(batch));
}

bool hasValueUnderNull(const arrow::ArrayData& data, int64_t row) {
  const arrow::Type::type type = data.type->storage_id();
  if (type == arrow::Type::STRUCT) {
    return std::ranges::any_of(data.child_data, [&](const auto& field) {
      // A union has no nulls of its own.
      return !arrow::is_union(field->type->storage_id()) && field->IsValid(data.offset + row);
    });
  }
  const auto hasLength = [row](const auto* offsets) { return offsets[row + 1] > offsets[row]; };
  if (arrow::is_large_binary_like(type) || type == arrow::Type::LARGE_LIST)
    return hasLength(data.GetValues<int64_t>(1));
  const bool hasOffsets = arrow::is_binary_like(type) || type == arrow::Type::LIST || type == arrow::Type::MAP;
  return hasOffsets && hasLength(data.GetValues<int32_t>(1));
}

int64_t countValuesUnderNulls(const arrow::ArrayData& data) {
  int64_t count = data.dictionary ? countValuesUnderNulls(*data.dictionary) : 0;
  for (const auto& child : data.child_data) count += countValuesUnderNulls(*child);
  for (int64_t row = 0; row < data.length; ++row) count += data.IsNull(row) && hasValueUnderNull(data, row);
  return count;
}

/// How many nulls break libcudf's rules: strings and lists that are not empty, and structs with a valid field.
Napi::Value valuesUnderNulls(Call call) {
  int64_t count = 0;
  for (const auto& column : batchAt(call, 0)->column_data()) count += countValuesUnderNulls(*column);
  return Napi::Number::New(call.Env(), count);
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
  add("importFromCuda", importFromCuda);
  add("toHost", toHost);
  add("valuesUnderNulls", valuesUnderNulls);
  add("difference", difference);
  add("bytesAllocated", bytesAllocated);
  return exports;
}

}  // namespace

NODE_API_MODULE(arrow_peer, init)
