#pragma once

#include <napi.h>

#include <bit>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "memory/buffer.hpp"
#include "rows/column.hpp"
#include "rows/copy.hpp"

namespace gx::addon {

/// A JavaScript Error with a `code`, which src/native turns into an ExchangeError.
Napi::Error toJs(Napi::Env env, const std::exception_ptr& failure);

/// Wraps `function` so that the C++ exceptions that it throws reach JavaScript.
template <typename Function>
Napi::Function exported(Napi::Env env, Function function) {
  return Napi::Function::New(env, [function](const Napi::CallbackInfo& info) -> Napi::Value {
    try {
      if constexpr (std::is_void_v<decltype(function(info))>) {
        function(info);
        return info.Env().Undefined();
      } else {
        return function(info);
      }
    } catch (...) {
      throw toJs(info.Env(), std::current_exception());
    }
  });
}

inline int64_t toInteger(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }

inline bool toBool(Napi::Value value) { return value.ToBoolean().Value(); }

/// A pointer or a CUDA handle, from a BigInt.
template <typename Pointer>
Pointer toPointer(Napi::Value value) {
  bool isLossless = false;
  return std::bit_cast<Pointer>(value.As<Napi::BigInt>().Uint64Value(&isLossless));
}

inline Napi::BigInt fromPointer(Napi::Env env, const void* pointer) {
  return Napi::BigInt::New(env, std::bit_cast<uint64_t>(pointer));
}

/// The garbage collector deletes `owned` along with the handle.
template <typename T>
Napi::Value toHandle(Napi::Env env, T* owned) {
  return Napi::External<T>::New(env, owned, [](Napi::Env, T* unused) { delete unused; });
}

template <typename T>
T& fromHandle(Napi::Value handle) {
  return *handle.As<Napi::External<T>>().Data();
}

/// An open device, from its number.
Device& toDevice(Napi::Value number);

/// The bytes of a typed array. Anything else, such as a buffer that a column lacks, is empty.
/// It sets `buffer`, if that is given, to the array's.
Bytes toBytes(Napi::Value value, napi_value* buffer = nullptr);

/// A copy of a typed array, as elements of the vector's type. Anything else is empty.
template <typename Vector>
Vector toVector(Napi::Value array) {
  const Bytes bytes = toBytes(array);
  Vector values(bytes.size() / sizeof(typename Vector::value_type));
  copyBytes(reinterpret_cast<uint8_t*>(values.data()), bytes.data(), std::span(values).size_bytes());
  return values;
}

/// A Float64Array from rows that are made of doubles.
template <typename Row>
Napi::Value toFloat64Array(Napi::Env env, const std::vector<Row>& rows) {
  const size_t size = std::span(rows).size_bytes();
  auto array = Napi::Float64Array::New(env, size / sizeof(double));
  copyBytes(reinterpret_cast<uint8_t*>(array.Data()), reinterpret_cast<const uint8_t*>(rows.data()), size);
  return array;
}

inline Napi::Value toByteArray(Napi::Env env, Bytes bytes) {
  auto array = Napi::Uint8Array::New(env, bytes.size());
  copyBytes(array.Data(), bytes.data(), std::ssize(bytes));
  return array;
}

}  // namespace gx::addon
