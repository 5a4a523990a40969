#include "lib/query/top.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>

#include "lib/query/messages.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

// Processes of one name share a row unless they have this share of the total.
constexpr double kOwnRowPercent = 1;

struct TopTally {
  std::string_view name;
  std::string_view binary;
  std::string_view process;
  int32_t pid = 0;
  uint32_t processes = 0;
  uint64_t self = 0;
  uint64_t total = 0;
};

// `group_of` gives each function's place in `tallies`.
void TallyStacks(const Profile& profile, const std::vector<uint32_t>& group_of,
                 std::vector<TopTally>& tallies) {
  const std::vector<uint32_t> name_ranks = RankBy(profile.tasks.size(), [&](uint32_t task) {
    return std::string_view(profile.tasks[task].process);
  });
  std::vector<const Profile::Row*> rows;
  for (const Profile::Row& row : profile.rows) rows.push_back(&row);
  std::ranges::sort(rows, {}, [&](const Profile::Row* row) { return name_ranks[row->task]; });

  // Rows come one process name at a time, so one running sum finds the name that ran the most.
  struct Progress {
    const Profile::Row* last_row = nullptr;
    uint64_t of_this_name = 0;
    uint64_t most = 0;
  };
  std::vector<Progress> progress(tallies.size());
  for (const Profile::Row* row : rows) {
    tallies[group_of[profile.nodes[row->node].function]].self += row->weight;
    profile.ForEachFunction(row->node, [&](uint32_t function) {
      TopTally& tally = tallies[group_of[function]];
      Progress& seen = progress[group_of[function]];
      if (seen.last_row == row) return;  // Recursion counts once.
      if (seen.last_row != nullptr && name_ranks[seen.last_row->task] != name_ranks[row->task]) {
        seen.of_this_name = 0;
      }
      seen.last_row = row;
      seen.of_this_name += row->weight;
      tally.total += row->weight;
      if (seen.of_this_name <= seen.most) return;
      seen.most = seen.of_this_name;
      tally.process = profile.tasks[row->task].process;
    });
  }
}

// Builds of one binary go together, so that a row outlives a deployment.
std::vector<TopTally> TallyCode(const Profile& profile, bool by_function) {
  const auto names_of = [&](uint32_t index) {
    const Profile::Function& function = profile.functions[index];
    const std::string_view binary = profile.binaries[function.binary].name;
    return by_function ? std::pair(std::string_view(function.name), binary)
                       : std::pair(binary, std::string_view());
  };
  const std::vector<uint32_t> group_of = RankBy(profile.functions.size(), names_of);
  std::vector<TopTally> tallies(group_of.size());
  for (uint32_t function = 0; function < group_of.size(); ++function) {
    TopTally& tally = tallies[group_of[function]];
    std::tie(tally.name, tally.binary) = names_of(function);
  }
  TallyStacks(profile, group_of, tallies);
  return tallies;
}

std::vector<uint64_t> TaskWeights(const Profile& profile) {
  std::vector<uint64_t> weights(profile.tasks.size());
  for (const Profile::Row& row : profile.rows) weights[row.task] += row.weight;
  return weights;
}

std::vector<TopTally> TallyProcesses(const Profile& profile, uint64_t whole) {
  const std::vector<uint64_t> weights = TaskWeights(profile);
  std::map<std::pair<std::string_view, int32_t>, uint64_t> processes;
  for (size_t task = 0; task < weights.size(); ++task) {
    processes[{profile.tasks[task].process, profile.tasks[task].pid}] += weights[task];
  }
  std::vector<TopTally> tallies;
  std::map<std::string_view, TopTally> shared;
  for (const auto& [process, weight] : processes) {
    const bool large =
        PercentOf(static_cast<double>(weight), static_cast<double>(whole)) >= kOwnRowPercent;
    TopTally& tally = large ? tallies.emplace_back() : shared[process.first];
    tally.name = process.first;
    tally.pid = ++tally.processes == 1 ? process.second : 0;
    tally.total = tally.self += weight;
  }
  for (const auto& [name, tally] : shared) tallies.push_back(tally);
  return tallies;
}

std::vector<TopTally> TallyCgroups(const Profile& profile) {
  const std::vector<uint64_t> weights = TaskWeights(profile);
  const auto path_of = [&](uint32_t task) {
    const std::string& path = profile.tasks[task].cgroup;
    return path.empty() ? std::string_view("[unknown]") : std::string_view(path);
  };
  const std::vector<uint32_t> group_of = RankBy(weights.size(), path_of);
  std::vector<TopTally> tallies(weights.size());
  for (uint32_t task = 0; task < weights.size(); ++task) {
    TopTally& tally = tallies[group_of[task]];
    tally.name = path_of(task);
    tally.total = tally.self += weights[task];
  }
  return tallies;
}

void SetVitalSigns(const Vitals& vitals, v1::VitalSigns& out) {
  if (vitals.cpu_busy >= 0) out.set_cpu_busy(vitals.cpu_busy);
  if (vitals.cpu_steal >= 0) out.set_cpu_steal(vitals.cpu_steal);
  if (vitals.cpu_iowait >= 0) out.set_cpu_iowait(vitals.cpu_iowait);
  if (vitals.cpu_pressure >= 0) out.set_cpu_pressure(vitals.cpu_pressure);
  if (vitals.memory_pressure >= 0) out.set_memory_pressure(vitals.memory_pressure);
  if (vitals.io_pressure >= 0) out.set_io_pressure(vitals.io_pressure);
}

}  // namespace

v1::Top MakeTop(const Profile& profile, const v1::TopOptions& options) {
  const Profile::Event& event = profile.events.front();
  const uint64_t whole = TotalWeight(profile.slices);
  const Nanos recorded = RecordedTime(profile.slices);
  v1::Top top;
  top.set_event(event.name);
  top.set_in_cores(event.clock);
  top.set_by(options.by() == v1::GROUPING_UNSPECIFIED ? v1::GROUPING_FUNCTION : options.by());
  *top.mutable_total() = MakeUsage(event, whole, whole, recorded);
  top.set_samples_taken(profile.samples);
  SetNanos(top.mutable_recorded(), recorded);
  SetNanos(top.mutable_step(), profile.slices.front().length);
  for (const Slice& slice : profile.slices) {
    v1::TimelinePoint& point = *top.add_timeline();
    SetNanos(point.mutable_start(), slice.wall_begin);
    point.set_recorded(ToSeconds(slice.recorded) / ToSeconds(slice.length));
    *point.mutable_usage() = MakeUsage(event, slice.weight, whole, slice.recorded);
    SetVitalSigns(slice.vitals, *point.mutable_vitals());
  }

  std::vector<TopTally> tallies = top.by() == v1::GROUPING_PROCESS ? TallyProcesses(profile, whole)
                                  : top.by() == v1::GROUPING_CGROUP
                                      ? TallyCgroups(profile)
                                      : TallyCode(profile, top.by() == v1::GROUPING_FUNCTION);
  std::erase_if(tallies, [](const TopTally& tally) { return tally.total == 0; });
  std::ranges::stable_sort(tallies, std::greater(), [&](const TopTally& tally) {
    return options.sort_by_total() ? std::pair(tally.total, tally.self)
                                   : std::pair(tally.self, tally.total);
  });
  const size_t listed =
      std::min<size_t>(tallies.size(), options.limit() == 0 ? kDefaultTopRows : options.limit());
  top.set_rows_omitted(tallies.size() - listed);
  for (const TopTally& tally : std::span(tallies).first(listed)) {
    v1::TopRow& row = *top.add_rows();
    row.set_name(std::string(tally.name));
    row.set_binary(std::string(tally.binary));
    row.set_process(std::string(tally.process));
    row.set_pid(tally.pid);
    row.set_processes(tally.processes);
    *row.mutable_self() = MakeUsage(event, tally.self, whole, recorded);
    *row.mutable_total() = MakeUsage(event, tally.total, whole, recorded);
  }
  return top;
}

}  // namespace profd
