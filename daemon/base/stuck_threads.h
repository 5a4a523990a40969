#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace profd {

// The threads that every pass for a second or more has seen waiting for a lock or the disk.
struct StuckThreads {
  std::map<std::string, uint32_t> by_cgroup;  // The path is empty if it is unknown.
  std::string why_unknown;                    // Set if waits are not being recorded.
};

}  // namespace profd
