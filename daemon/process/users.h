// Whom to charge for the work that a process causes. Unlike most of /proc, what this reads
// waits for no process and no mount.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "process/process_key.h"

namespace profd {

inline constexpr uint32_t kUnknownUser = UINT32_MAX;

// The process's user, or whoever made its outermost user namespace, since one user may have
// thousands of IDs in there. Empty if the process is gone.
std::optional<uint32_t> UserBehind(int32_t pid, const std::string& proc = "/proc");

// Of the process or, once it is gone, of its nearest living ancestor.
uint32_t UserBehind(const ProcessHandle& process);

}  // namespace profd
