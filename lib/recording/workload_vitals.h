// The vital signs of busy cgroups, and the resident memory of processes whose size changes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/recording/process_facts.h"

namespace profd {

inline constexpr Nanos kWorkloadInterval = 2 * kSecond;

// Of a cgroup with its descendants, over a span of time. Negative where the host does not report
// one.
struct CgroupSigns {
  double cores = -1;
  double throttled = -1;  // In percent of the periods of its quota.
  double cpu_pressure = -1;
  double memory_pressure = -1;
  double io_pressure = -1;
  double read_rate = -1;  // In bytes a second.
  double write_rate = -1;
  double memory = -1;  // In bytes, at the end.
  double memory_limit = -1;
  double oom_kills = -1;

  bool operator==(const CgroupSigns&) const = default;
};

// The signs that are means over time, and are near 0 whenever a cgroup has no reading.
inline constexpr double CgroupSigns::* kCgroupRates[] = {
    &CgroupSigns::cores,           &CgroupSigns::throttled,   &CgroupSigns::cpu_pressure,
    &CgroupSigns::memory_pressure, &CgroupSigns::io_pressure, &CgroupSigns::read_rate,
    &CgroupSigns::write_rate};

// As it is read from the host.
struct WorkloadReading {
  struct BusyCgroup {
    Cgroup cgroup;
    Nanos span = 0;  // It ends at `time`.
    CgroupSigns signs;
  };
  struct ResizedProcess {
    int32_t pid = 0;
    Cgroup cgroup;
    Nanos since = 0;  // When the pid had `from` bytes.
    uint64_t from = 0;
    uint64_t to = 0;
  };

  Nanos time = 0;
  std::vector<BusyCgroup> cgroups;
  std::vector<ResizedProcess> processes;
};

// The same in a segment, where it refers to the dictionary.
struct WorkloadVitals {
  struct BusyCgroup {
    uint32_t cgroup = 0;
    Nanos span = 0;
    CgroupSigns signs;

    bool operator==(const BusyCgroup&) const = default;
  };
  struct ResizedProcess {
    uint32_t thread = 0;  // Its main thread.
    uint64_t from = 0;
    uint64_t to = 0;

    bool operator==(const ResizedProcess&) const = default;
  };

  Nanos time = 0;
  std::vector<BusyCgroup> cgroups;
  std::vector<ResizedProcess> processes;

  bool operator==(const WorkloadVitals&) const = default;
};

}  // namespace profd
