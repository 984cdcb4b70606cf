#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace gx {

/// Where bytes live. Only kernels and copies look at this; ownership and transport are the same for every kind.
/// Mirrored in src/native/types.ts.
enum class MemoryKind : uint8_t { Host, Pinned, Device };

class Buffer;
class Device;
class Fence;

/// Every user of a buffer (JavaScript, a kernel, a UCX request) holds a reference, and the last one returns it.
using BufferRef = std::shared_ptr<Buffer>;
using FenceRef = std::shared_ptr<Fence>;
using Fences = std::vector<FenceRef>;

/// A source of one kind of memory. Safe to use from any thread; outlives its buffers.
class Pool {
 public:
  struct Usage {
    size_t inUse = 0;
    size_t cached = 0;
  };

  virtual ~Pool() = default;
  [[nodiscard]] virtual MemoryKind kind() const = 0;
  /// Null for ordinary host memory.
  [[nodiscard]] virtual Device* device() const = 0;
  [[nodiscard]] virtual Usage usage() const = 0;
  /// Uninitialised, and aligned to Buffer::kAlignment. Throws OUT_OF_MEMORY.
  virtual BufferRef allocate(size_t size) = 0;
  /// Gives back some of the cached memory that has not been needed since the last call.
  virtual void trim() = 0;

 private:
  friend class Buffer;
  /// The work before `busy` may still touch the bytes.
  virtual void recycle(uint8_t* data, size_t capacity, Fences busy) noexcept = 0;
};

class Buffer {
 public:
  static constexpr size_t kAlignment = 64;

  Buffer(Pool& pool, uint8_t* data, size_t size, size_t capacity, std::shared_ptr<void> slab = nullptr)
      : pool_(pool), data_(data), size_(size), capacity_(capacity), slab_(std::move(slab)) {}
  /// See slice().
  Buffer(BufferRef whole, uint8_t* data, size_t size)
      : pool_(whole->pool_), data_(data), size_(size), slab_(whole->slab_), whole_(std::move(whole)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (!whole_) pool_.recycle(data_, capacity_, std::move(busy_));
  }

  [[nodiscard]] Pool& pool() const { return pool_; }
  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  /// What it keeps from its pool.
  [[nodiscard]] size_t capacity() const { return whole_ ? whole_->capacity_ : capacity_; }
  /// The CUDA allocation that this is cut from, which is not freed while anyone holds this reference.
  [[nodiscard]] const std::shared_ptr<void>& slab() const { return slab_; }

  /// For a slice, the pooled buffer that it is a part of, and whose fences it shares. Otherwise null.
  [[nodiscard]] const BufferRef& whole() const { return whole_; }
  /// Gives up the bytes beyond `size`, before anyone else has seen the buffer.
  void shrink(size_t size) { size_ = size; }

  /// What must pass before the bytes are touched: the work that fills them, or that of their last owner.
  [[nodiscard]] Fences readiness() const;
  void readyAfter(const FenceRef& fence);
  /// Keeps the bytes from their next owner until `fence` has passed.
  void busyUntil(const FenceRef& fence);

 private:
  Pool& pool_;
  uint8_t* data_;
  size_t size_;
  size_t capacity_ = 0;
  std::shared_ptr<void> slab_;
  BufferRef whole_;
  mutable std::mutex mutex_;
  Fences readiness_;
  Fences busy_;
};

/// A part of `buffer`, which keeps all of it out of the pool. The buffer itself, if the part is all of it.
BufferRef slice(const BufferRef& buffer, int64_t offset, int64_t size);

}  // namespace gx
