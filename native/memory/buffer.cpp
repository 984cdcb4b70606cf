#include "memory/buffer.hpp"

#include "common/error.hpp"
#include "memory/fence.hpp"

namespace gx {

Fences Buffer::readiness() const {
  if (whole_) return whole_->readiness();
  const std::scoped_lock lock(mutex_);
  Fences pending = readiness_;
  std::erase_if(pending, [](const FenceRef& fence) { return fence->isKnownToHavePassed(); });
  return pending;
}

void Buffer::readyAfter(const FenceRef& fence) {
  if (whole_) return whole_->readyAfter(fence);
  const std::scoped_lock lock(mutex_);
  readiness_.push_back(fence);
  busy_.push_back(fence);
}

void Buffer::busyUntil(const FenceRef& fence) {
  if (whole_) return whole_->busyUntil(fence);
  const std::scoped_lock lock(mutex_);
  // A table that is borrowed again and again must not gather events without end.
  constexpr size_t kManyFences = 16;
  const bool asks = busy_.size() >= kManyFences && busy_.size() % kManyFences == 0;
  std::erase_if(busy_, [asks](const FenceRef& old) { return asks ? old->isOver() : old->isKnownToHavePassed(); });
  busy_.push_back(fence);
}

BufferRef slice(const BufferRef& buffer, int64_t offset, int64_t size) {
  const auto available = static_cast<int64_t>(buffer->size());
  if (offset < 0 || size < 0 || size > available - offset) throw Error("INTERNAL", "a slice lies outside its block");
  if (size == available) return buffer;
  return std::make_shared<Buffer>(buffer->whole() ? buffer->whole() : buffer, buffer->data() + offset, size);
}

}  // namespace gx
