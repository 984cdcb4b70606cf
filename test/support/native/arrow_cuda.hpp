// What Arrow C++ needs to hold CUDA memory. pyarrow's wheel lacks Arrow's own CUDA library, so JavaScript does the
// copying.
#pragma once

#include <arrow/buffer.h>
#include <arrow/device.h>
#include <napi.h>

#include <memory>
#include <string>

class CudaDevice final : public arrow::Device {
 public:
  const char* type_name() const override { return "cuda"; }
  std::string ToString() const override { return type_name(); }
  bool Equals(const arrow::Device& other) const override { return other.device_type() == device_type(); }
  int64_t device_id() const override { return 0; }
  std::shared_ptr<arrow::MemoryManager> default_memory_manager() override { return nullptr; }
  arrow::DeviceAllocationType device_type() const override { return arrow::DeviceAllocationType::kCUDA; }
};

class CudaMemory final : public arrow::MemoryManager {
 public:
  /// `read` takes an address and a size, and gives a Buffer.
  explicit CudaMemory(Napi::Function read)
      : MemoryManager(std::make_shared<CudaDevice>()), read_(Napi::Persistent(read)) {}

  arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> GetBufferReader(std::shared_ptr<arrow::Buffer>) override {
    return onlyCopies();
  }
  arrow::Result<std::shared_ptr<arrow::io::OutputStream>> GetBufferWriter(std::shared_ptr<arrow::Buffer>) override {
    return onlyCopies();
  }
  arrow::Result<std::unique_ptr<arrow::Buffer>> AllocateBuffer(int64_t) override { return onlyCopies(); }

 private:
  using Destination = const std::shared_ptr<arrow::MemoryManager>&;

  static arrow::Status onlyCopies() { return arrow::Status::NotImplemented("this memory is only copied to the host"); }

  arrow::Result<std::shared_ptr<arrow::Buffer>> CopyBufferTo(const std::shared_ptr<arrow::Buffer>& buffer,
                                                             Destination to) override {
    return CopyNonOwnedTo(*buffer, to);
  }

  arrow::Result<std::unique_ptr<arrow::Buffer>> CopyNonOwnedTo(const arrow::Buffer& buffer, Destination to) override {
    if (buffer.size() == 0) return to->AllocateBuffer(0);
    const Napi::Env env = read_.Env();
    const auto bytes =
        read_.Call({Napi::BigInt::New(env, uint64_t{buffer.address()}), Napi::Number::New(env, buffer.size())})
            .As<Napi::Uint8Array>();
    return arrow::Buffer::CopyNonOwned(arrow::Buffer(bytes.Data(), buffer.size()), to);
  }

  Napi::FunctionReference read_;
};
