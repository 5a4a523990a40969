// Opens files at paths that a profiled process controls. Any of these may block on a stalled
// mount, so call them only on a thread that can be abandoned.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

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

// Whose rights a look-up is held to.
struct FileUser {
  uint32_t uid = 0;
  std::vector<uint32_t> groups;
};

// The same, but only as far as the permission bits let that user go, and only to what the user may
// read or run. A path that the user chose then reveals nothing.
Result<UniqueFd> ResolveInRootAs(int root, std::string_view path, const FileUser& user);

// Opens the file behind an O_PATH descriptor for reading, but only if it is an ordinary file:
// never a FIFO, a device, or a file of /proc or /sys, whose opening or reading has effects.
Result<UniqueFd> ReopenRegularFile(int path_fd);

// True if one system call can tell, without following a link, that there is no such file.
// ResolveInRootAs takes twenty.
bool IsPlainlyAbsent(int root, std::string_view path);

}  // namespace profd
