#pragma once

#include <cstdint>

#include "rows/column.hpp"

namespace gx {

enum class Step : uint8_t { Null, Scalar, Enter, Leave, End };

/// Visits the parts of one value depth first, seeing through dictionaries. It has a stack of its own, for values that
/// nest up to `Depth` deep, since a kernel that recurses needs a stack size set for the whole process.
template <typename ColumnType, int Depth>
class ValueWalk {
 public:
  /// What the last Null, Scalar or Enter was about.
  BasicCell<ColumnType> cell;

  GX_SHARED explicit ValueWalk(BasicCell<ColumnType> value) : cell(value) {}

  /// How many values have been entered and not left.
  [[nodiscard]] GX_SHARED int depth() const { return Depth == 0 ? 0 : depth_; }

  /// Whether the value that has just been passed is a struct's first field.
  [[nodiscard]] GX_SHARED bool isFirstField() const {
    return frames_[depth_ - 1].column->kind() == Kind::Struct && frames_[depth_ - 1].next == 1;
  }

  GX_SHARED Step next() {
    if (started_ && depth() == 0) return Step::End;
    if (started_ && !advance(frames_[depth_ - 1])) {
      --depth_;
      return Step::Leave;
    }
    started_ = true;
    cell = cell.decoded();
    if (cell.isNull()) return Step::Null;
    const Physical& layout = *cell.column->layout;
    if (Depth == 0) return Step::Scalar;
    if (layout.isList()) {
      const Range elements = cell.column->elements({cell.row, 1});
      frames_[depth_++] = {cell.column, static_cast<uint32_t>(elements.first), static_cast<uint32_t>(elements.end())};
    } else if (layout.kind == Kind::Struct || layout.isUnion()) {
      frames_[depth_++] = {cell.column, 0, static_cast<uint32_t>(cell.row)};
    } else {
      return Step::Scalar;
    }
    return Step::Enter;
  }

 private:
  struct Frame {
    const ColumnType* column;
    /// An element or a field.
    uint32_t next;
    /// For a list, the end of its elements; otherwise the row.
    uint32_t mark;
  };

  GX_SHARED bool advance(Frame& frame) {
    const ColumnType& parent = *frame.column;
    if (parent.layout->isList()) {
      if (frame.next == frame.mark) return false;
      cell = {parent.children.data(), frame.next};
    } else if (parent.kind() == Kind::Struct) {
      if (frame.next == parent.children.size()) return false;
      cell = {&parent.children[frame.next], frame.mark};
    } else {
      if (frame.next == 1) return false;
      const Variant variant = parent.variantAt(frame.mark);
      cell = {&parent.children[variant.child], variant.row};
    }
    ++frame.next;
    return true;
  }

  Frame frames_[Depth + 1];
  int depth_ = 0;
  bool started_ = false;
};

}  // namespace gx
