#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "daemon/watch/cgroup_counters.h"

namespace profd {

// Finds the busy cgroups of a version 2 hierarchy, with a bounded amount of work for each sample.
// A task must run before it can stall, grow or die, so CPU time tells which are worth reading.
class CgroupSampler {
 public:
  static constexpr size_t kMostReported = 32;
  static constexpr size_t kMostChecked = 256;

  explicit CgroupSampler(std::string root);

  // The busiest first. A cgroup that is crowded out has a longer span when its turn comes.
  std::vector<WorkloadReading::BusyCgroup> Sample(Nanos now);

 private:
  struct Node {
    uint64_t id = 0;
    std::optional<uint64_t> cpu_usec;  // At its latest check.
    Nanos idle_at = 0;                 // The latest check that found no CPU time used.
    Nanos listed_at = 0;               // When all its children were last known.
    bool ran = false;                  // Since its counters were last read.
    bool due = false;                  // Its counters are to be read.
    Nanos read_at = 0;
    std::optional<CgroupCounters> base;  // Where its next span begins.
    Nanos base_at = 0;
    std::optional<uint64_t> reported_memory;
    double weight = 0;  // Of its latest span; 0 if it was not busy.
  };
  using Nodes = std::map<std::string, Node>;  // By path, without the root.
  struct Candidate {
    Nodes::iterator entry;
    CgroupCounters counters;
    CgroupSigns signs;
  };

  void Check(const std::string& path, Nanos now);
  void ListChildren(const std::string& path, Node& parent, Nanos now);
  size_t RoomBelow(const std::string& path) const;
  void Forget(const std::string& path);
  std::vector<Nodes::iterator> ChooseToRead();
  std::optional<Candidate> Read(Nodes::iterator entry, Nanos now);

  std::string root_;
  RecentFiles files_;
  Nodes nodes_;
  Node top_;
  std::deque<std::string> unchecked_;  // The rest of a pass over the tree.
  std::string last_idle_read_;
};

}  // namespace profd
