#pragma once

#include <map>

#include "lib/recording/filter.h"
#include "lib/recording/workload_facts.h"

namespace profd {

inline constexpr size_t kMostMemoryChanges = 10;

// Gathers the workload facts of [begin, end) from its segments, in bounded memory.
class WorkloadCollector {
 public:
  WorkloadCollector(Nanos begin, Nanos end, Filter filter);

  // For each segment in order.
  Status Add(const Segment& segment, const Dictionary& dictionary);
  WorkloadFacts Finish();

 private:
  using ProcessIdentity = std::pair<int32_t, Nanos>;  // Its pid and its birth.

  // Whether a cgroup that passes the filter is the named one, rather than below it.
  bool IsNamed(const std::string& path, const Container& container);
  void AddPoint(CgroupPoint point);
  void AddKills(const std::string& path, uint64_t count, Nanos time);
  void AddChange(const StoredProcess& process, const WorkloadVitals::ResizedProcess& resized);
  void KeepLargestChanges(size_t most);

  Nanos begin_;
  Nanos end_;
  Filter filter_;
  WorkloadFacts facts_;
  std::map<std::string, OomKills> kills_;  // Each with those of its descendants.
  std::map<ProcessIdentity, MemoryChange> changes_;
};

// Keeps what passes the filter.
WorkloadVitals SelectVitals(WorkloadVitals vitals, const Filter& filter,
                            const Dictionary& dictionary);

}  // namespace profd
