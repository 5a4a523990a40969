// Where distributions and toolchains put separate debug files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"
#include "binaries/safe_open.h"
#include "process/binary.h"
#include "process/process_key.h"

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
