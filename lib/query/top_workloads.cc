#include "lib/query/top_workloads.h"

#include <algorithm>
#include <set>

#include "lib/base/proto_time.h"
#include "lib/query/message_lists.h"
#include "lib/query/task_names.h"
#include "lib/recording/workload_collector.h"

namespace profd {
namespace {

constexpr size_t kMostOomCgroups = 10;

// Time without a reading counts as 0, since the cgroup was not busy then.
CgroupSigns SignsOver(std::span<const CgroupPoint> points, Nanos begin, Nanos end, Nanos recorded) {
  CgroupSigns signs;
  for (const auto rate : kCgroupRates) {
    const auto reports = [&](const CgroupPoint& point) { return point.signs.*rate >= 0; };
    if (std::ranges::any_of(points, reports)) signs.*rate = 0;
  }
  Nanos covered = 0;
  for (auto point = std::ranges::upper_bound(points, begin, {}, &CgroupPoint::end);
       point != points.end() && point->begin < end; ++point) {
    const Nanos overlap = std::min(point->end, end) - std::max(point->begin, begin);
    covered += overlap;
    for (const auto rate : kCgroupRates) {
      signs.*rate += std::max(point->signs.*rate, 0.0) * ToSeconds(overlap);
    }
    signs.memory = std::max(signs.memory, point->signs.memory);
    signs.memory_limit = point->signs.memory_limit;
  }
  for (const auto rate : kCgroupRates) signs.*rate /= ToSeconds(std::max(covered, recorded));
  return signs;
}

void SetSigns(const CgroupSigns& signs, v1::CgroupVitalSigns& out) {
  if (signs.cores >= 0) out.set_cores(signs.cores);
  if (signs.throttled >= 0) out.set_throttled(signs.throttled);
  if (signs.cpu_pressure >= 0) out.set_cpu_pressure(signs.cpu_pressure);
  if (signs.memory_pressure >= 0) out.set_memory_pressure(signs.memory_pressure);
  if (signs.io_pressure >= 0) out.set_io_pressure(signs.io_pressure);
  if (signs.read_rate >= 0) out.set_read_bytes_per_second(signs.read_rate);
  if (signs.write_rate >= 0) out.set_written_bytes_per_second(signs.write_rate);
  if (signs.memory >= 0) out.set_memory_bytes(signs.memory);
  if (signs.memory_limit >= 0) out.set_memory_limit_bytes(signs.memory_limit);
}

void AddTimeline(const WindowFacts& facts, std::span<const Slice> slices, Nanos wall_offset,
                 v1::Top& top) {
  const std::vector<CgroupPoint>& points = facts.workloads.points;
  // A cgroup that is busy to the end has its last moments in a reading after the window.
  const bool still_busy = facts.held_end - points.back().end < kWorkloadInterval * 5 / 4;
  const Nanos known_until = still_busy ? points.back().end : facts.held_end;
  for (int i = 0; i < std::ssize(slices); ++i) {
    const Nanos begin = slices[i].wall_begin - wall_offset;
    const Nanos end = std::min(begin + slices[i].length, known_until);
    const Nanos recorded = std::min(slices[i].recorded, end - begin);
    if (recorded <= 0) continue;
    SetSigns(SignsOver(points, begin, end, recorded),
             *top.mutable_timeline(i)->mutable_cgroup_vitals());
  }
}

}  // namespace

void AddWorkloads(const WindowFacts& facts, std::span<const Slice> slices, Nanos wall_offset,
                  v1::Top& top) {
  const WorkloadFacts& workloads = facts.workloads;
  if (!workloads.points.empty()) {
    top.set_cgroup(Printable(workloads.cgroup));
    AddTimeline(facts, slices, wall_offset, top);
  } else if (workloads.named != NamedCgroups::kNone) {
    top.set_no_cgroup(workloads.named == NamedCgroups::kOne ? v1::NO_CGROUP_NO_READINGS
                                                            : v1::NO_CGROUP_SEVERAL);
  }
  for (const MemoryChange& change : workloads.memory_changes) {
    v1::MemoryChange& out = *top.add_memory_changes();
    out.set_name(TaskName(change.name));
    out.set_pid(change.pid);
    out.set_script(Printable(change.script));
    out.set_from_bytes(change.from);
    out.set_to_bytes(change.to);
  }
  for (const OomKills& kills : workloads.oom_kills) {
    v1::OomKills& out = *top.add_oom_kills();
    out.set_cgroup(Printable(kills.cgroup));
    out.set_kills(kills.count);
    SetNanos(out.mutable_last(), kills.last + wall_offset);
  }
  KeepLargest(*top.mutable_oom_kills(), kMostOomCgroups, &v1::OomKills::kills);
}

void MergeWorkloads(const std::vector<OfHost<v1::Top>>& tops, v1::Top& merged) {
  std::set<std::string> paths;
  for (const auto& [host, top] : tops) {
    if (!top.cgroup().empty()) paths.insert(top.cgroup());
    merged.set_no_cgroup(std::max(merged.no_cgroup(), top.no_cgroup()));
    for (const v1::MemoryChange& change : top.memory_changes()) {
      (*merged.add_memory_changes() = change).set_host(host);
    }
    for (const v1::OomKills& kills : top.oom_kills()) {
      (*merged.add_oom_kills() = kills).set_host(host);
    }
  }
  if (paths.size() > 1) merged.set_no_cgroup(v1::NO_CGROUP_SEVERAL);
  if (paths.size() == 1 && merged.no_cgroup() != v1::NO_CGROUP_SEVERAL) {
    merged.set_cgroup(*paths.begin());
    merged.clear_no_cgroup();
  }
  KeepLargest(*merged.mutable_memory_changes(), kMostMemoryChanges, [](const auto& change) {
    return std::max(change.from_bytes(), change.to_bytes()) -
           std::min(change.from_bytes(), change.to_bytes());
  });
  KeepLargest(*merged.mutable_oom_kills(), kMostOomCgroups, &v1::OomKills::kills);
}

}  // namespace profd
