// Opens files at paths that a profiled process controls. Any of these may block on a stalled
// mount, so call them only on a thread that can be abandoned.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"

namespace profd {

// A constant of <linux/magic.h>, or 0.
uint32_t FilesystemType(int fd);

// The root directory of a process or thread, as an O_PATH descriptor.
Result<UniqueFd> OpenProcessRoot(int32_t pid);

// An O_PATH descriptor for `path`, resolved as if `root` were "/": neither symlinks nor ".." lead
// out of it.
Result<UniqueFd> ResolveInRoot(int root, std::string_view path);

// The same for kernels before 5.6, which lack openat2. ResolveInRoot falls back on it.
Result<UniqueFd> ResolveInRootByWalking(int root, std::string_view path);

// Opens the file behind an O_PATH descriptor for reading, but only if it is an ordinary file:
// never a FIFO, a device, or a file of /proc or /sys, whose opening or reading has effects.
Result<UniqueFd> ReopenRegularFile(int path_fd);

// ResolveInRoot, then ReopenRegularFile.
Result<UniqueFd> OpenRegularFileInRoot(int root, std::string_view path);

}  // namespace profd
