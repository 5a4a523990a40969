// What is known of a process, both while it lives and in a recording.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace profd {

// The numbers are stored on disk.
enum class ProcessOrigin : uint8_t { kFound, kFork, kExec };

struct Cgroup {
  uint64_t id = 0;
  std::string path;  // Empty if unknown.
};

inline constexpr int32_t kKernelThreadsParent = 2;

// What tells processes of one name apart. Each field is right, or empty, but a change of user
// is dated only to within about 400 ms.
struct ProcessDetails {
  std::optional<uint32_t> uid;  // In the host's user namespace.
  std::string user;             // The host's name for `uid`.
  std::string script;           // An interpreter's script, module, main class or jar.
  std::string parent_name;
  std::string parent_script;

  bool operator==(const ProcessDetails&) const = default;
};

}  // namespace profd
