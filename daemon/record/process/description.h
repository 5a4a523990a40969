// Reads a process's user, script and cgroup. It may block for as long as the process likes.
#pragma once

#include <optional>
#include <string>

#include "daemon/base/system_roots.h"
#include "lib/recording/process_key.h"

namespace profd {

struct DescriptionRequest {
  ProcessKey key;
  int32_t tid = 0;   // A living thread.
  std::string name;  // What its exec named it.
  bool wants_script = false;
  bool needed = false;   // It was sampled or its children exec. Otherwise it is only new.
  bool has_run = false;  // Otherwise its arguments stay where they are, if that is in swap.
};

// Of whatever had the pid at some moments between `began` and `ended`.
struct Description {
  ProcessKey key;
  Nanos began = 0;
  Nanos ended = 0;
  std::optional<uint32_t> uid;        // The effective one. None if the process is gone.
  bool uid_is_fixed = false;          // Only a setuid program could change it.
  std::optional<std::string> script;  // Empty if it has none, and none if that was not found out.
  std::string cgroup;
};

Description Describe(const SystemRoots& roots, const DescriptionRequest& request);

// The host's name for the user; empty if it has none, and none if the lookup failed. It may wait
// for a directory server.
std::optional<std::string> LookUpUserName(const SystemRoots& roots, uint32_t uid);

}  // namespace profd
