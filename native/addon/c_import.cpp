#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "addon/c_address.hpp"
#include "addon/exports.hpp"
#include "addon/glue.hpp"
#include "addon/task.hpp"
#include "common/error.hpp"
#include "interop/c_structs.hpp"
#include "interop/foreign_bytes.hpp"

namespace gx::addon {
namespace {

/// Only releaseCStructs() releases these. If the thread is ended first they leak, since a kernel may be reading.
struct Taken {
  CDeviceArray array;
  CSchema schema;
};

Taken& toTaken(Napi::Value handle) { return *handle.As<Napi::External<Taken>>().Data(); }

void require(bool condition, const char* problem) {
  if (!condition) throw Error("CORRUPT_DATA", std::string("the imported structs have ") + problem);
}

/// The metadata is a count, and then twice as many strings, each after its length. Its size is not given.
Napi::Value fromMetadata(Napi::Env env, const char* metadata) {
  size_t size = 0;
  const auto nextCount = [&] {
    const auto count = loadUnaligned<int32_t>(reinterpret_cast<const uint8_t*>(metadata + size));
    require(count >= 0, "damaged metadata");
    size += sizeof(count);
    return static_cast<size_t>(count);
  };
  for (size_t strings = metadata == nullptr ? 0 : 2 * nextCount(); strings > 0; --strings) {
    const size_t length = nextCount();
    size += length;
  }
  return size == 0 ? Napi::Buffer<char>::New(env, 0) : Napi::Buffer<char>::Copy(env, metadata, size);
}

void describeOwn(Napi::Object node, const CSchema& schema) {
  require(schema.format != nullptr, "a field without a format");
  node["format"] = schema.format;
  node["name"] = schema.name == nullptr ? "" : schema.name;
  node["metadata"] = fromMetadata(node.Env(), schema.metadata);
  node["flags"] = static_cast<double>(schema.flags);
}

void describeOwn(Napi::Object node, const CArray& array) {
  require(array.bufferCount == 0 || (array.bufferCount > 0 && array.buffers != nullptr), "a damaged list of buffers");
  node["length"] = static_cast<double>(array.length);
  node["nullCount"] = static_cast<double>(array.nullCount);
  node["offset"] = static_cast<double>(array.offset);
  Napi::Array buffers = Napi::Array::New(node.Env());
  for (int64_t i = 0; i < array.bufferCount; ++i) buffers.Set(i, fromPointer(node.Env(), array.buffers[i]));
  node["buffers"] = buffers;
}

/// Children may share a struct, so a few structs can describe an enormous tree. `described` counts the fields so far.
template <typename Struct>
Napi::Object describe(Napi::Env env, const Struct* source, int64_t& described, int depth = 0) {
  require(source != nullptr && source->release != nullptr, "a child that is missing or released");
  require(source->childCount == 0 || (source->childCount > 0 && source->children != nullptr),
          "a damaged list of children");
  if (depth > kMaxDepth) {
    throw Error("LIMIT_EXCEEDED", "the imported fields are nested more than " + std::to_string(kMaxDepth) + " deep");
  }
  constexpr int64_t kMaxFields = 65'536;
  if (source->childCount > kMaxFields - described) {
    throw Error("LIMIT_EXCEEDED",
                "a schema has more than " + std::to_string(kMaxFields) + " fields, nested ones included");
  }
  described += source->childCount;
  Napi::Object node = Napi::Object::New(env);
  describeOwn(node, *source);
  Napi::Array children = Napi::Array::New(env);
  for (int64_t i = 0; i < source->childCount; ++i)
    children.Set(i, describe(env, source->children[i], described, depth + 1));
  node["children"] = children;
  if (source->dictionary != nullptr) node["dictionary"] = describe(env, source->dictionary, described, depth + 1);
  return node;
}

Napi::Value takeCStructs(const Napi::CallbackInfo& info) {
  uint8_t* array = toStructAddress(info[0]);
  uint8_t* schema = toStructAddress(info[1]);
  auto taken = std::make_unique<Taken>(loadUnaligned<CDeviceArray>(array), loadUnaligned<CSchema>(schema));
  if (taken->array.array.release == nullptr) throw Error("INVALID_ARGUMENT", "the array is released, or was moved");
  if (taken->schema.release == nullptr) throw Error("INVALID_ARGUMENT", "the schema is released, or was moved");
  std::memset(array + offsetof(CArray, release), 0, sizeof(CArray::release));
  std::memset(schema + offsetof(CSchema, release), 0, sizeof(CSchema::release));
  return Napi::External<Taken>::New(info.Env(), taken.release(), [](Napi::Env, Taken* old) { delete old; });
}

Napi::Value describeCStructs(const Napi::CallbackInfo& info) {
  const auto& [array, schema] = toTaken(info[0]);
  Napi::Object result = Napi::Object::New(info.Env());
  int64_t fields = 0;
  int64_t columns = 0;
  result["schema"] = describe(info.Env(), &schema, fields);
  result["array"] = describe(info.Env(), &array.array, columns);
  result["deviceType"] = array.deviceType;
  result["deviceId"] = static_cast<double>(array.deviceId);
  return result;
}

Napi::Value cudaEventOf(const Napi::CallbackInfo& info) {
  const void* event = toTaken(info[0]).array.syncEvent;
  return fromPointer(info.Env(), event == nullptr ? nullptr : *static_cast<void* const*>(event));
}

void releaseCStructs(const Napi::CallbackInfo& info) {
  auto [array, schema] = std::exchange(toTaken(info[0]), {});
  if (array.array.release != nullptr) array.array.release(&array.array);
  if (schema.release != nullptr) schema.release(&schema);
}

Napi::Value readRanges(const Napi::CallbackInfo& info) {
  const auto list = info[0].As<Napi::Array>();
  std::vector<Bytes> ranges;
  for (uint32_t i = 0; i < list.Length(); ++i) {
    const auto range = list.Get(i).As<Napi::Object>();
    ranges.emplace_back(toPointer<const uint8_t*>(range.Get("ptr")), toInteger(range.Get("byteLength")));
  }
  Device* device = info[1].IsNumber() ? &toDevice(info[1]) : nullptr;
  return runInBackground(
      list, [device, ranges = std::move(ranges)] { return readForeign(device, ranges); },
      [](Napi::Env env, const std::vector<uint8_t>& bytes) {
        return Napi::Buffer<uint8_t>::Copy(env, bytes.data(), bytes.size());
      });
}

}  // namespace

void exportCImport(Napi::Env env, Napi::Object exports) {
  exports["takeCStructs"] = exported(env, takeCStructs);
  exports["describeCStructs"] = exported(env, describeCStructs);
  exports["cudaEventOf"] = exported(env, cudaEventOf);
  exports["releaseCStructs"] = exported(env, releaseCStructs);
  exports["readRanges"] = exported(env, readRanges);
}

}  // namespace gx::addon
