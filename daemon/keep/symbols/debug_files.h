// Where distributions and toolchains put separate debug files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/record/process/mapping.h"
#include "daemon/record/process/process_handle.h"
#include "lib/base/safe_open.h"
#include "lib/base/unique_fd.h"

namespace profd {

// As gdb searches: by build ID, then by the name in .gnu_debuglink.
std::vector<std::string> DebugFilePaths(std::string_view binary_path, const Identity& identity,
                                        std::string_view debug_link);

// Those in the process's root that the binary's owner could read, then those in the host's. Each
// belongs to that owner or to root. Nothing says yet that they belong to the binary. It may block
// on a stalled mount.
std::vector<UniqueFd> OpenDebugFiles(const std::vector<std::string>& paths,
                                     const ProcessHandle& process, const FileUser& owner);

}  // namespace profd
