// The worker's confinement.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>
#include <vector>

#include "lib/base/result.h"
#include "worker/sandbox/protocol.h"

namespace profd::worker {

inline constexpr uid_t kNobody = 65534;

// Becomes nobody, with no groups and no capabilities, for good.
Status DropPrivileges();

// Prepared once by the fork server, and entered by each of its children.
class Sandbox {
 public:
  static Result<Sandbox> Prepare();

  // Afterwards the process can compute, read `files` and use its socket, and nothing else.
  Status Enter(const JobHeader& job, std::span<const int> files) const;

 private:
  std::vector<sock_filter> filter_;
  uint64_t mapped_bytes_ = 0;  // The program's own address space.
};

}  // namespace profd::worker
