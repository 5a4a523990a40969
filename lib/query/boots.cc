#include "lib/query/boots.h"

#include <algorithm>

#include "lib/recording/workload_collector.h"

namespace profd {
namespace {

void Shift(WindowFacts& facts, Nanos by) {
  facts.held_begin += by;
  for (Hole& hole : facts.holes) {
    hole.begin += by;
    hole.end += by;
  }
  for (Vitals& vitals : facts.vitals) vitals.time += by;
  for (CgroupPoint& point : facts.workloads.points) {
    point.begin += by;
    point.end += by;
  }
  for (OomKills& kills : facts.workloads.oom_kills) kills.last += by;
}

template <typename T>
void Prepend(const std::vector<T>& earlier, std::vector<T>& later) {
  later.insert(later.begin(), earlier.begin(), earlier.end());
}

void JoinWorkloads(const WorkloadFacts& earlier, WorkloadFacts& later) {
  if (later.cgroup.empty()) later.cgroup = earlier.cgroup;
  if (later.cgroup == earlier.cgroup) Prepend(earlier.points, later.points);
  Prepend(earlier.oom_kills, later.oom_kills);
  Prepend(earlier.memory_changes, later.memory_changes);
  std::ranges::stable_sort(later.memory_changes, std::greater(), [](const MemoryChange& change) {
    return std::max(change.from, change.to) - std::min(change.from, change.to);
  });
  later.memory_changes.resize(std::min(later.memory_changes.size(), kMostMemoryChanges));
}

}  // namespace

void BootJoiner::Add(const Window& window, WindowFacts facts) {
  Nanos begin = window.begin;
  if (!std::exchange(empty_, false)) {
    const Nanos by = window_.wall_offset - window.wall_offset;
    Shift(facts_, by);
    // A host may boot with a clock that is behind.
    begin = std::min(window_.begin + by, window.begin);
    facts_.holes.push_back(
        {HoleCause::kNotRecording, std::min(window_.end + by, window.begin), window.begin});
    facts.held_begin = std::min(facts_.held_begin, facts.held_begin);
    facts.passes += facts_.passes;
    Prepend(facts_.holes, facts.holes);
    Prepend(facts_.vitals, facts.vitals);
    JoinWorkloads(facts_.workloads, facts.workloads);
    for (const std::string& remark : facts_.remarks) {
      if (std::ranges::count(facts.remarks, remark) == 0) facts.remarks.push_back(remark);
    }
  }
  window_ = {window.boot_id, begin, window.end, window.wall_offset};
  facts_ = std::move(facts);
}

}  // namespace profd
