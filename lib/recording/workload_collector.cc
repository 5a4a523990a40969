#include "lib/recording/workload_collector.h"

#include <algorithm>

#include "lib/base/keep_largest.h"
#include "lib/recording/workload_codec.h"

namespace profd {
namespace {

constexpr Nanos kMostPoints = 4096;
constexpr size_t kMostKilledCgroups = 1024;
constexpr size_t kMostProcesses = 8192;
// Spans are stored rounded, which must not show as a pause.
constexpr Nanos kShortestPause = 50 * kMillisecond;

NamedCgroups CountNamed(const Filter& filter) {
  const size_t most = std::max(
      {filter.cgroups.size(), filter.units.size(), filter.containers.size(), filter.pods.size()});
  if (most == 0) return NamedCgroups::kNone;
  return most == 1 ? NamedCgroups::kOne : NamedCgroups::kSeveral;
}

void Join(CgroupPoint& point, const CgroupPoint& next) {
  const auto amount = [](const CgroupPoint& part, double CgroupSigns::* rate) {
    return std::max(part.signs.*rate, 0.0) * ToSeconds(part.end - part.begin);
  };
  CgroupSigns& signs = point.signs;
  for (const auto rate : kCgroupRates) {
    if (signs.*rate < 0 && next.signs.*rate < 0) continue;
    signs.*rate = (amount(point, rate) + amount(next, rate)) / ToSeconds(next.end - point.begin);
  }
  signs.memory = std::max(signs.memory, next.signs.memory);
  signs.memory_limit = next.signs.memory_limit;
  if (next.signs.oom_kills > 0) {
    signs.oom_kills = std::max(signs.oom_kills, 0.0) + next.signs.oom_kills;
  }
  point.end = next.end;
}

// The kernel counts a kill in every ancestor too.
std::vector<OomKills> WithoutDescendants(const std::map<std::string, OomKills>& totals) {
  std::map<std::string, OomKills> own = totals;
  for (const auto& [path, kills] : totals) {
    for (std::string above = path; above.find('/') != std::string::npos;) {
      above.resize(above.rfind('/'));
      const auto ancestor = own.find(above.empty() ? "/" : above);
      if (ancestor == own.end() || ancestor->first == path) continue;
      ancestor->second.count -= std::min(ancestor->second.count, kills.count);
      break;
    }
  }
  std::vector<OomKills> listed;
  for (auto& [path, kills] : own) {
    if (kills.count > 0) listed.push_back(std::move(kills));
  }
  std::ranges::stable_sort(listed, std::greater(), &OomKills::count);
  return listed;
}

}  // namespace

WorkloadVitals SelectVitals(WorkloadVitals vitals, const Filter& filter,
                            const Dictionary& dictionary) {
  std::erase_if(vitals.cgroups, [&](const WorkloadVitals::BusyCgroup& busy) {
    const StoredCgroup& cgroup = dictionary.cgroups[busy.cgroup];
    return !filter.MatchesCgroup(cgroup.path, cgroup.container);
  });
  std::erase_if(vitals.processes, [&](const WorkloadVitals::ResizedProcess& process) {
    return !filter.CanMatchExecs() ||
           !filter.Matches(dictionary.threads[process.thread], dictionary);
  });
  return vitals;
}

WorkloadCollector::WorkloadCollector(Nanos begin, Nanos end, Filter filter)
    : begin_(begin), end_(end), filter_(std::move(filter)), facts_{CountNamed(filter_)} {}

Status WorkloadCollector::Add(const Segment& segment, const Dictionary& dictionary) {
  std::map<uint32_t, bool> named;  // By cgroup.
  return ReadWorkloadVitals(segment, dictionary, begin_, end_, [&](const WorkloadVitals& all) {
    const WorkloadVitals vitals = SelectVitals(all, filter_, dictionary);
    for (const auto& [cgroup, span, signs] : vitals.cgroups) {
      const std::string& path = dictionary.cgroups[cgroup].path;
      if (signs.oom_kills > 0) AddKills(path, static_cast<uint64_t>(signs.oom_kills), vitals.time);
      const auto [is_named, added] = named.try_emplace(cgroup);
      if (added) is_named->second = IsNamed(path, dictionary.cgroups[cgroup].container);
      if (is_named->second) AddPoint({vitals.time - span, vitals.time, signs});
    }
    for (const WorkloadVitals::ResizedProcess& resized : vitals.processes) {
      AddChange(dictionary.processes[dictionary.threads[resized.thread].process], resized);
    }
  });
}

// A unit's name or the start of a container's ID may turn out to match several cgroups.
bool WorkloadCollector::IsNamed(const std::string& path, const Container& container) {
  if (facts_.named != NamedCgroups::kOne) return false;
  const size_t of_container = ContainerCgroupOf(path).size();
  size_t length = 1;
  while (length < path.size() &&
         !filter_.MatchesCgroup(path.substr(0, length),
                                length < of_container ? Container() : container)) {
    length = std::min(path.find('/', length + 1), path.size());
  }
  const std::string outermost = path.substr(0, length);
  if (facts_.cgroup.empty()) facts_.cgroup = outermost;
  if (facts_.cgroup != outermost) facts_.named = NamedCgroups::kSeveral;
  return path == facts_.cgroup;
}

void WorkloadCollector::AddPoint(CgroupPoint point) {
  std::vector<CgroupPoint>& points = facts_.points;
  const Nanos previous = points.empty() ? begin_ : points.back().end;
  if (point.begin < previous + kShortestPause) point.begin = previous;
  if (point.end <= point.begin) return;
  const Nanos width = (end_ - begin_) / kMostPoints + 1;
  if (!points.empty() && (point.end - begin_) / width == (previous - begin_) / width) {
    Join(points.back(), point);
  } else {
    points.push_back(point);
  }
}

void WorkloadCollector::AddKills(const std::string& path, uint64_t count, Nanos time) {
  if (kills_.size() == kMostKilledCgroups && !kills_.contains(path)) return;
  OomKills& kills = kills_[path];
  kills = {path, kills.count + count, time};
}

void WorkloadCollector::AddChange(const StoredProcess& process,
                                  const WorkloadVitals::ResizedProcess& resized) {
  const auto [entry, added] = changes_.try_emplace({process.key.pid, process.born});
  MemoryChange& change = entry->second;
  change = {process.key.pid, process.name, process.details.script,
            added ? resized.from : change.from, resized.to};
  if (changes_.size() > kMostProcesses) KeepLargestChanges(kMostProcesses / 2);
}

void WorkloadCollector::KeepLargestChanges(size_t most) {
  std::vector<std::pair<ProcessIdentity, MemoryChange>> all(changes_.begin(), changes_.end());
  KeepLargest(all, most, [](const auto& entry) { return SizeOf(entry.second); });
  changes_ = {all.begin(), all.end()};
}

WorkloadFacts WorkloadCollector::Finish() {
  if (facts_.named != NamedCgroups::kOne) facts_.points.clear();
  if (facts_.points.empty()) facts_.cgroup.clear();
  facts_.oom_kills = WithoutDescendants(kills_);
  KeepLargestChanges(kMostMemoryChanges);
  for (auto& [process, change] : changes_) {
    if (SizeOf(change) > 0) facts_.memory_changes.push_back(std::move(change));
  }
  std::ranges::stable_sort(facts_.memory_changes, std::greater(), SizeOf);
  return std::move(facts_);
}

}  // namespace profd
