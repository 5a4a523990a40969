// The counters in the files of one version 2 cgroup.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/watch/recent_files.h"
#include "lib/recording/workload_vitals.h"

namespace profd {

// Empty where a controller is missing. The defaults are those of a new cgroup.
struct CgroupCounters {
  using Count = std::optional<uint64_t>;

  Count cpu_usec = 0;
  Count periods = 0;
  Count throttled_periods = 0;
  Count cpu_stall_usec = 0;
  Count memory_stall_usec = 0;
  Count io_stall_usec = 0;
  Count bytes_read = 0;
  Count bytes_written = 0;
  Count oom_kills = 0;
  Count memory = 0;
};

std::optional<uint64_t> ReadCpuUsage(RecentFiles& files, const std::string& directory);
CgroupCounters ReadCgroupCounters(RecentFiles& files, const std::string& directory);
// Negative if it has none.
double ReadMemoryLimit(RecentFiles& files, const std::string& directory);

// All but the memory limit.
CgroupSigns SignsBetween(const CgroupCounters& before, const CgroupCounters& after, Nanos span);

}  // namespace profd
