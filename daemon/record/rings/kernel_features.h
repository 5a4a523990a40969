#pragma once

#include <linux/perf_event.h>

#include <cstdint>

namespace profd {

// What is newer than Linux 5.4, or optional.
struct KernelFeatures {
  bool lost_count = false;  // 6.0
  bool text_poke = false;   // 5.9
  bool cgroup = false;      // 5.7, and CONFIG_CGROUP_PERF
  bool ksymbol = false;     // 5.1
  // kernel.perf_event_max_stack, which the kernel holds fixed while anyone samples stacks.
  uint32_t max_frames = PERF_MAX_STACK_DEPTH;

  bool operator==(const KernelFeatures&) const = default;
};

}  // namespace profd
