// The few questions about live processes that the API puts to /proc.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

// Of all its threads. Empty if it is gone, or the kernel lacks CONFIG_PROC_CHILDREN.
std::vector<int32_t> ChildrenOf(int32_t pid);

// The host's number for the process that `viewer` calls `pid`. From inside a container only the
// viewer's children are found.
Result<int32_t> HostPidOf(int32_t viewer, int32_t pid);

struct OwnCost {
  Nanos cpu_time = 0;  // With all descendants, living and dead.
  uint64_t rss_bytes = 0;
  uint64_t descendants_rss_bytes = 0;
  uint32_t open_files = 0;
};

OwnCost MeasureOwnCost();

}  // namespace profd
