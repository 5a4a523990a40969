// Who is behind a process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/record/process/process_handle.h"

namespace profd {

inline constexpr uint32_t kUnknownUser = UINT32_MAX;

// The process's user, or whoever made its outermost user namespace, since one user may have
// thousands of IDs in there. Empty if the process is gone. It may wait for the process's exec.
std::optional<uint32_t> UserBehind(int32_t pid, const std::string& proc = "/proc");

// Of the process or, once it is gone, of its nearest living ancestor.
uint32_t UserBehind(const ProcessHandle& process);

// The effective user ID. Empty if the process is gone. It waits for no process and no mount.
std::optional<uint32_t> OwnerOf(int32_t pid, const std::string& proc);

// The same as UserBehind, for whose share of the readers to charge. They wait for no process and no
// mount, and so take a block of subordinate IDs for a user of its own. Not for deciding what one
// may read.
std::optional<uint32_t> AccountOf(int32_t pid, const std::string& proc = "/proc");
uint32_t AccountOf(const ProcessHandle& process);

}  // namespace profd
