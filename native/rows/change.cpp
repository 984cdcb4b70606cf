#include "rows/change.hpp"

namespace gx {

void refuseChange(const Layout& layout) {
  layout.fail("CORRUPT_DATA", "is damaged, or was changed while it was being read");
}

}  // namespace gx
