// What is known of a process, both while it lives and in a recording.
#pragma once

#include <cstdint>
#include <string>

namespace profd {

// The numbers are stored on disk.
enum class ProcessOrigin : uint8_t { kFound, kFork, kExec };

struct Cgroup {
  uint64_t id = 0;
  std::string path;  // Empty if unknown.
};

}  // namespace profd
