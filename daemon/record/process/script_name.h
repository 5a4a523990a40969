// Picks the one word of a command line that may be kept. Any other may be a secret.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace profd {

inline constexpr size_t kLongestScriptName = 255;

struct Invocation {
  std::string_view binary;     // The file name of what the kernel runs.
  std::string_view name;       // What the exec named the process.
  std::string_view arguments;  // As in /proc/PID/cmdline. A last word without its NUL is ignored.
};

// Whether `arguments` can matter, which spares most processes the reading of them.
bool MayRunScript(const Invocation& invocation);

// The script's or jar's file name, the module or the main class. Empty in any doubt.
std::string ScriptOf(const Invocation& invocation);

}  // namespace profd
