#include "rows/column.hpp"

namespace gx {

const Column& nullColumn() {
  // Never destroyed, since a job may still be running while the process exits.
  static const Column* const column = [] {
    auto* made = new Column;
    made->layout = new Layout;
    made->length = 1;
    return made;
  }();
  return *column;
}

}  // namespace gx
