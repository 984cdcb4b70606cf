#pragma once

#include <initializer_list>
#include <string_view>

namespace gx {

/// A function that a library takes from another, and ours that is to stand in for it.
struct Redirect {
  template <typename Function>
  Redirect(std::string_view name, Function* replacement)
      : name(name), replacement(reinterpret_cast<void*>(replacement)) {}

  std::string_view name;
  void* replacement;
};

/// Changes what the libraries call whose file names begin with one of `libraries`. The rest of the process is left
/// alone. This is for faults of UCX that no setting avoids, and that strike on its own thread or halfway through a
/// call.
void redirectImports(std::initializer_list<std::string_view> libraries, std::initializer_list<Redirect> redirects);

}  // namespace gx
