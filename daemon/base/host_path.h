#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

namespace profd {

// Where to open an absolute path as the host sees it. The daemon's own view is different inside a
// container, and under the systemd unit, which gives it a private /tmp and hides /proc/kallsyms.
inline std::string HostPath(std::string_view path) {
  constexpr char kInitRoot[] = "/proc/1/root";
  return access(kInitRoot, X_OK) == 0 ? kInitRoot + std::string(path) : std::string(path);
}

}  // namespace profd
