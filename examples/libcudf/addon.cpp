// The libcudf side of main.js. Tables are handles, and Arrow's C structs are Uint8Arrays.
#include <arrow/c/abi.h>
#include <napi.h>

#include <array>
#include <cstring>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

// After <variant>, which libcudf 26.10 uses but does not include.
#include <cudf/filling.hpp>
#include <cudf/interop.hpp>
#include <cudf/partitioning.hpp>
#include <cudf/scalar/scalar.hpp>
#include <cudf/strings/convert/convert_integers.hpp>
#include <cudf/table/table.hpp>

namespace {

using Call = const Napi::CallbackInfo&;
using Table = std::unique_ptr<cudf::table>;

constexpr napi_type_tag kTable = {0x6c69626375646621, 0x7461626c65212121};

Napi::Value toHandle(Napi::Env env, Table table) {
  auto handle = Napi::External<Table>::New(env, new Table(std::move(table)), [](Napi::Env, Table* old) { delete old; });
  handle.TypeTag(&kTable);
  return handle;
}

Table& toTable(Napi::Value value) {
  const auto handle = value.As<Napi::External<Table>>();
  if (!value.IsExternal() || !handle.CheckTypeTag(&kTable) || *handle.Data() == nullptr) {
    throw Napi::TypeError::New(value.Env(), "expected a table that has not been exported");
  }
  return *handle.Data();
}

template <typename Struct>
uint8_t* bytesOf(Napi::Value value) {
  auto bytes = value.As<Napi::Uint8Array>();
  if (bytes.ByteLength() != sizeof(Struct)) throw Napi::TypeError::New(value.Env(), "a struct has the wrong size");
  return bytes.Data();
}

auto& releaseOf(ArrowSchema& schema) { return schema.release; }
auto& releaseOf(ArrowDeviceArray& array) { return array.array.release; }

/// Arrow moves a struct by copying its bytes, and marking the source as released.
template <typename Struct>
void moveTo(uint8_t* bytes, Struct& source) {
  std::memcpy(bytes, &source, sizeof(source));
  releaseOf(source) = nullptr;
}

/// The structs that JavaScript has filled, from when they are moved here until they are released.
struct Received {
  Received(uint8_t* arrayBytes, uint8_t* schemaBytes) {
    std::memcpy(&array, arrayBytes, sizeof(array));
    std::memcpy(&schema, schemaBytes, sizeof(schema));
    std::memset(arrayBytes, 0, sizeof(array));
    std::memset(schemaBytes, 0, sizeof(schema));
  }
  Received(const Received&) = delete;
  Received& operator=(const Received&) = delete;

  ~Received() {
    // No event flows back to the exchange, so libcudf's reads must be over before the release.
    cudaStreamSynchronize(cudf::get_default_stream().get());
    if (array.array.release != nullptr) array.array.release(&array.array);
    if (schema.release != nullptr) schema.release(&schema);
  }

  ArrowDeviceArray array;
  ArrowSchema schema;
};

/// Stands for a scan: the numbers from 0, as Int64 and as text.
Napi::Value makeTable(Call call) {
  std::vector<std::unique_ptr<cudf::column>> columns;
  columns.push_back(cudf::sequence(call[0].As<Napi::Number>().Int32Value(), cudf::numeric_scalar<int64_t>(0)));
  columns.push_back(cudf::strings::from_integers(columns[0]->view()));
  return toHandle(call.Env(), std::make_unique<cudf::table>(std::move(columns)));
}

/// How many rows libcudf's own hash of the first column gives each partition.
Napi::Value partitionSizes(Call call) {
  const int count = call[1].As<Napi::Number>().Int32Value();
  const auto [rows, offsets] = cudf::hash_partition(toTable(call[0])->view(), std::vector<cudf::size_type>{0}, count);
  Napi::Array sizes = Napi::Array::New(call.Env());
  for (uint32_t i = 0; i + 1 < offsets.size(); ++i) sizes[i] = offsets[i + 1] - offsets[i];
  return sizes;
}

/// Gives the table away. An owned table is never sliced, which matters: libcudf exports slices wrongly.
void exportTable(Call call) {
  uint8_t* array = bytesOf<ArrowDeviceArray>(call[1]);
  uint8_t* schema = bytesOf<ArrowSchema>(call[2]);
  const Table table = std::move(toTable(call[0]));
  const std::array<cudf::column_metadata, 2> names{{{"id"}, {"text"}}};
  const cudf::unique_schema_t types = cudf::to_arrow_schema(table->view(), names);
  const cudf::unique_device_array_t rows = cudf::to_arrow_device(std::move(*table));
  moveTo(schema, *types);
  moveTo(array, *rows);
}

/// Copies the rows into a table that owns them. An operator that only reads could use the view, and save the copy.
Napi::Value importTable(Call call) {
  const Received received(bytesOf<ArrowDeviceArray>(call[0]), bytesOf<ArrowSchema>(call[1]));
  if (received.array.array.release == nullptr || received.schema.release == nullptr) {
    throw Napi::TypeError::New(call.Env(), "a struct is released, or was moved");
  }
  // This makes libcudf's stream wait for sync_event.
  const cudf::unique_table_view_t view = cudf::from_arrow_device(&received.schema, &received.array);
  return toHandle(call.Env(), std::make_unique<cudf::table>(*view));
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  exports["makeTable"] = Napi::Function::New(env, makeTable);
  exports["partitionSizes"] = Napi::Function::New(env, partitionSizes);
  exports["exportTable"] = Napi::Function::New(env, exportTable);
  exports["importTable"] = Napi::Function::New(env, importTable);
  return exports;
}

}  // namespace

NODE_API_MODULE(libcudf_example, init)
