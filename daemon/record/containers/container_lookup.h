#pragma once

#include <cstdint>
#include <string_view>

#include "daemon/base/system_roots.h"
#include "lib/recording/container.h"

namespace profd {

inline constexpr size_t kLargestRuntimeFile = size_t{8} << 20;
inline constexpr size_t kMostBytesOfAUser = size_t{1} << 20;  // In all files of one look-up.

// The user in whose slice a cgroup lies, or else root. Only that user's files are read for it.
uint32_t UserOfSlice(std::string_view cgroup);

// The names of the container that has this very cgroup, from the host's files; none if no runtime
// knows it. It may block on a stalled mount.
Container LookUpContainer(const SystemRoots& roots, std::string_view cgroup);

}  // namespace profd
