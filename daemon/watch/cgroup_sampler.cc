#include "daemon/watch/cgroup_sampler.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kMostCgroups = 8192;
constexpr size_t kMostInBranch = 2048;
constexpr size_t kLongestPath = 1024;
constexpr size_t kMostOpenFiles = 768;
// Beside the busiest, so that those cannot hide a cgroup that stalls.
constexpr size_t kMostReadInTurn = 16;
// The kernel writes back and reclaims the pages of cgroups that do not run.
constexpr size_t kIdleReadInTurn = 2;

// Any of these makes a cgroup busy, as do throttling and an OOM kill.
constexpr double kBusyCores = 0.01;
constexpr double kBusyPressure = 1;
constexpr double kBusyBytesASecond = 64 * kKiB;
constexpr double kBusyGrowth = 4 * kMiB;

// Weights are in seconds of CPU time or of stalling.
constexpr double kBytesPerWeight = 64 * kMiB;
constexpr double kWeightOfKill = 1e6;

double WeightOf(const CgroupSigns& signs, double growth, Nanos span) {
  const auto known = [](double sign) { return std::max(sign, 0.0); };
  const double pressure = std::max({signs.cpu_pressure, signs.memory_pressure, signs.io_pressure});
  const double transfer = known(signs.read_rate) + known(signs.write_rate);
  if (signs.cores < kBusyCores && signs.throttled <= 0 && pressure < kBusyPressure &&
      transfer < kBusyBytesASecond && growth < kBusyGrowth && signs.oom_kills <= 0) {
    return 0;
  }
  const double rate = known(signs.cores) + (known(signs.throttled) + known(pressure)) / 100 +
                      transfer / kBytesPerWeight;
  return rate * ToSeconds(span) + growth / kBytesPerWeight + known(signs.oom_kills) * kWeightOfKill;
}

// Cheaper than listing the dozens of files in a cgroup's directory.
bool HasNoChildren(const std::string& directory) {
  struct stat info{};
  return stat(directory.c_str(), &info) == 0 && info.st_nlink == 2;
}

// Their inode numbers by name. Empty if the directory cannot be opened.
std::optional<std::map<std::string, uint64_t>> ChildrenOf(const std::string& directory) {
  std::map<std::string, uint64_t> children;
  if (HasNoChildren(directory)) return children;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  if (!listing) return std::nullopt;
  for (const dirent* entry = nullptr;
       children.size() < kMostCgroups && (entry = readdir(listing.get())) != nullptr;) {
    const std::string_view name = entry->d_name;
    if (entry->d_type == DT_DIR && name != "." && name != "..")
      children.emplace(name, entry->d_ino);
  }
  return children;
}

// Sorts just after all paths that start with `path` and a slash.
std::string AfterDescendants(const std::string& path) { return path + static_cast<char>('/' + 1); }

}  // namespace

CgroupSampler::CgroupSampler(std::string root) : root_(std::move(root)), files_(kMostOpenFiles) {}

std::vector<WorkloadReading::BusyCgroup> CgroupSampler::Sample(Nanos now) {
  if (unchecked_.empty()) ListChildren("", top_, now);
  for (size_t checked = 0; checked < kMostChecked && !unchecked_.empty(); ++checked) {
    const std::string path = std::move(unchecked_.front());
    unchecked_.pop_front();
    Check(path, now);
  }

  std::vector<Candidate> busy;
  for (const Nodes::iterator entry : ChooseToRead()) {
    if (const auto candidate = Read(entry, now)) busy.push_back(*candidate);
  }
  std::ranges::stable_sort(busy, std::greater(),
                           [](const Candidate& one) { return one.entry->second.weight; });
  busy.resize(std::min(busy.size(), kMostReported));

  std::vector<WorkloadReading::BusyCgroup> reported;
  for (auto& [entry, counters, signs] : busy) {
    auto& [path, node] = *entry;
    if (counters.memory) signs.memory_limit = ReadMemoryLimit(files_, root_ + path);
    reported.push_back({{node.id, path}, now - node.base_at, signs});
    node.base = counters;
    node.base_at = now;
    node.reported_memory = counters.memory;
  }
  files_.EndRound();
  return reported;
}

void CgroupSampler::Check(const std::string& path, Nanos now) {
  const auto entry = nodes_.find(path);
  if (entry == nodes_.end()) return;
  Node& node = entry->second;
  const std::optional<uint64_t> cpu_usec = ReadCpuUsage(files_, root_ + path);
  if (!cpu_usec) return;
  if (std::exchange(node.cpu_usec, cpu_usec) == cpu_usec) {
    node.idle_at = now;
    return;
  }
  if (!node.due) node.base_at = std::max(node.base_at, node.idle_at);
  node.ran = node.due = true;
  ListChildren(path, node, now);
}

void CgroupSampler::ListChildren(const std::string& path, Node& parent, Nanos now) {
  const auto children = ChildrenOf(root_ + path);
  if (!children) return;
  std::vector<std::string> gone;
  const auto end = nodes_.lower_bound(AfterDescendants(path));
  for (auto known = nodes_.lower_bound(path + "/"); known != end; ++known) {
    const std::string name = known->first.substr(path.size() + 1);
    if (name.find('/') != std::string::npos) continue;
    const auto child = children->find(name);
    if (child == children->end() || child->second != known->second.id) gone.push_back(known->first);
  }
  for (const std::string& child : gone) Forget(child);

  const Nanos listed_before = std::exchange(parent.listed_at, now);
  size_t room = children->empty() ? 0 : RoomBelow(path);
  for (const auto& [name, id] : *children) {
    std::string child = path + "/" + name;
    if (child.size() > kLongestPath) continue;
    if (room == 0 && !nodes_.contains(child)) {
      parent.listed_at = 0;
      continue;
    }
    const auto [entry, added] = nodes_.try_emplace(child, Node{.id = id});
    room -= added;
    Node& node = entry->second;
    node.idle_at = std::max(node.idle_at, parent.idle_at);
    if (added && listed_before != 0) {
      // It is new, so all that it has counted is recent.
      node.base.emplace();
      node.base_at = node.listed_at = listed_before;
      node.reported_memory = 0;
    }
    unchecked_.push_back(std::move(child));
  }
}

// A user or a container may create any number of cgroups, from the second level down.
size_t CgroupSampler::RoomBelow(const std::string& path) const {
  const size_t room = kMostCgroups - nodes_.size();
  const auto parts = Split(path, '/');
  if (parts.size() < 2) return room;
  const std::string branch = fmt::format("/{}/{}", parts[0], parts[1]);
  const size_t taken =
      std::distance(nodes_.lower_bound(branch + "/"), nodes_.lower_bound(AfterDescendants(branch)));
  return std::min(room, kMostInBranch - taken);
}

void CgroupSampler::Forget(const std::string& path) {
  nodes_.erase(nodes_.lower_bound(path + "/"), nodes_.lower_bound(AfterDescendants(path)));
  nodes_.erase(path);
}

std::vector<CgroupSampler::Nodes::iterator> CgroupSampler::ChooseToRead() {
  std::vector<Nodes::iterator> chosen;
  for (auto entry = nodes_.begin(); entry != nodes_.end(); ++entry) {
    if (entry->second.due) chosen.push_back(entry);
  }
  if (chosen.size() > kMostReported + kMostReadInTurn) {
    const auto others = chosen.begin() + kMostReported;
    std::ranges::nth_element(chosen, others, std::greater(), [](Nodes::iterator entry) {
      const Node& node = entry->second;
      const uint64_t used = node.cpu_usec.value_or(0);
      const uint64_t counted = node.base ? node.base->cpu_usec.value_or(used) : used;
      return node.weight +
             static_cast<double>(used - std::min(used, counted)) * ToSeconds(kMicrosecond);
    });
    std::ranges::nth_element(others, others + kMostReadInTurn, chosen.end(), {},
                             [](Nodes::iterator entry) { return entry->second.read_at; });
    chosen.resize(kMostReported + kMostReadInTurn);
  }
  for (size_t i = 0; i < std::min(kIdleReadInTurn, nodes_.size()); ++i) {
    auto next = nodes_.upper_bound(last_idle_read_);
    if (next == nodes_.end()) next = nodes_.begin();
    last_idle_read_ = next->first;
    if (!next->second.due) chosen.push_back(next);
  }
  return chosen;
}

// Empty if it is not busy.
std::optional<CgroupSampler::Candidate> CgroupSampler::Read(Nodes::iterator entry, Nanos now) {
  auto& [path, node] = *entry;
  Candidate candidate{entry, ReadCgroupCounters(files_, root_ + path)};
  const std::optional<uint64_t>& memory = candidate.counters.memory;
  if (!node.reported_memory) node.reported_memory = memory;
  node.read_at = now;
  node.weight = 0;
  if (node.base && node.base_at < now) {
    candidate.signs = SignsBetween(*node.base, candidate.counters, now - node.base_at);
    const double growth =
        memory ? std::abs(candidate.signs.memory - static_cast<double>(*node.reported_memory)) : 0;
    node.weight = WeightOf(candidate.signs, growth, now - node.base_at);
  }
  // One that has just run is read once more, since a stall may have only begun.
  node.due = std::exchange(node.ran, false) || node.weight > 0;
  if (node.weight > 0) return candidate;
  node.base = candidate.counters;
  node.base_at = now;
  return std::nullopt;
}

}  // namespace profd
