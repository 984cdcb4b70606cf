#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "interop/c_structs.hpp"
#include "memory/buffer.hpp"

namespace gx {

/// A node of an export, which owns its children until a consumer moves them out. Any thread may destroy it.
template <typename Struct>
class ExportedNode {
 public:
  ExportedNode() = default;
  ExportedNode(const ExportedNode&) = delete;
  ExportedNode& operator=(const ExportedNode&) = delete;

  virtual ~ExportedNode() {
    for (Struct& child : children_) releaseIfLive(child);
    releaseIfLive(dictionary_);
  }

  void addChild(const Struct& child) { children_.push_back(child); }
  void setDictionary(const Struct& dictionary) { dictionary_ = dictionary; }

 protected:
  /// Makes `fields` the owner of `node`. Nothing points back at the struct, so it may be moved.
  static Struct handOver(std::unique_ptr<ExportedNode> node, Struct fields) {
    for (Struct& child : node->children_) node->pointers_.push_back(&child);
    fields.childCount = static_cast<int64_t>(node->pointers_.size());
    fields.children = node->pointers_.data();
    fields.dictionary = node->dictionary_.release == nullptr ? nullptr : &node->dictionary_;
    fields.privateData = node.release();
    fields.release = [](Struct* self) {
      delete static_cast<ExportedNode*>(self->privateData);
      self->release = nullptr;
    };
    return fields;
  }

 private:
  static void releaseIfLive(Struct& node) {
    if (node.release != nullptr) node.release(&node);
  }

  std::vector<Struct> children_;
  std::vector<Struct*> pointers_;
  Struct dictionary_{};
};

struct ExportedSchema final : ExportedNode<CSchema> {
  static CSchema finish(std::unique_ptr<ExportedSchema> node);

  std::string format;
  std::string name;
  /// Already encoded; empty for none.
  std::string metadata;
  int64_t flags = 0;
};

/// The buffers that the nodes of one export share, and on a device the event that says when they are ready.
class ExportedMemory {
 public:
  /// The first buffer is the table, and says which memory the export is in. Does not block.
  explicit ExportedMemory(std::vector<BufferRef> buffers);

  /// `root` must hold this object, into which the result points.
  CDeviceArray locate(const CArray& root);

 private:
  std::vector<BufferRef> buffers_;
  Device* device_ = nullptr;
  FenceRef ready_;
  void* event_ = nullptr;
};

struct ExportedArray final : ExportedNode<CArray> {
  static CArray finish(std::unique_ptr<ExportedArray> node);

  int64_t length = 0;
  int64_t nullCount = 0;
  std::vector<const void*> buffers;
  std::shared_ptr<ExportedMemory> memory;
};

}  // namespace gx
