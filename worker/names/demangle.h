#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace profd {

// A C++ or Rust name as perf shows it: without parameters or hash. Nothing for any other name.
// For the worker only, since demanglers are easily crashed.
std::optional<std::string> Demangle(std::string_view name);

}  // namespace profd
