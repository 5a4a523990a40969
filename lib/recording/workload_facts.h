// What a window's workload vitals say of the cgroups and processes that pass a filter. Names and
// paths are raw bytes.
#pragma once

#include <string>
#include <vector>

#include "lib/recording/workload_vitals.h"

namespace profd {

struct CgroupPoint {
  Nanos begin = 0;
  Nanos end = 0;
  CgroupSigns signs;
};

struct MemoryChange {
  int32_t pid = 0;
  std::string name;
  std::string script;
  uint64_t from = 0;  // Resident bytes, before its first change in the window.
  uint64_t to = 0;    // After its last.
};

inline uint64_t SizeOf(const MemoryChange& change) {
  return change.to > change.from ? change.to - change.from : change.from - change.to;
}

struct OomKills {
  std::string cgroup;  // The innermost that is known to have held the victims.
  uint64_t count = 0;
  Nanos last = 0;  // When the latest was noticed.
};

enum class NamedCgroups { kNone, kOne, kSeveral };

struct WorkloadFacts {
  NamedCgroups named = NamedCgroups::kNone;  // By the filter.
  // The one that it names, and its readings. Both are empty if it has none.
  std::string cgroup;
  std::vector<CgroupPoint> points;           // Sorted, without overlap; joined into at most 4,096.
  std::vector<MemoryChange> memory_changes;  // The largest few, largest first.
  std::vector<OomKills> oom_kills;           // Most first.
};

}  // namespace profd
