#include "lib/query/top.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "lib/base/keep_largest.h"
#include "lib/base/text.h"
#include "lib/query/container_message.h"
#include "lib/query/messages.h"
#include "lib/query/nearest_names.h"
#include "lib/query/top_code.h"
#include "lib/query/top_tasks.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

constexpr size_t kMatchesNamed = 3;

std::vector<TopTally> Tally(const Profile& profile, const v1::TopOptions& options) {
  if (options.has_callers()) return TallyCallers(profile, Printable(options.callers()));
  if (options.has_callees()) return TallyCallees(profile, Printable(options.callees()));
  switch (options.by()) {
    case v1::GROUPING_PROCESS:
      return TallyProcesses(profile);
    case v1::GROUPING_THREAD:
      return TallyThreads(profile);
    case v1::GROUPING_PARENT:
      return TallyParents(profile);
    case v1::GROUPING_USER:
      return TallyUsers(profile);
    case v1::GROUPING_CGROUP:
      return TallyCgroups(profile);
    case v1::GROUPING_CONTAINER:
      return TallyContainers(profile);
    case v1::GROUPING_POD:
      return TallyPods(profile);
    case v1::GROUPING_REASON:
      return TallyReasons(profile);
    case v1::GROUPING_BINARY:
      return TallyBinaries(profile);
    default:
      return TallyFunctions(profile);
  }
}

// Drops the empty ones, and all but the `limit` hottest. Returns how many of the latter it dropped.
size_t KeepHottest(std::vector<TopTally>& tallies, bool by_total, size_t limit) {
  std::erase_if(tallies, [](const TopTally& tally) { return tally.total + tally.execs == 0; });
  return KeepLargest(tallies, limit, [&](const TopTally& tally) {
    return std::tuple(by_total ? tally.total : 0, tally.self, tally.total, tally.execs);
  });
}

void AddRows(const Profile& profile, const std::vector<TopTally>& tallies,
             google::protobuf::RepeatedPtrField<v1::TopRow>& rows) {
  const uint64_t whole = TotalWeight(profile.slices);
  const Nanos recorded = RecordedTime(profile.slices);
  for (const TopTally& tally : tallies) {
    v1::TopRow& row = *rows.Add();
    row.set_name(tally.name.empty() ? tally.container.Pod() : std::string(tally.name));
    SetContainer(row, tally.container);
    row.set_binary(std::string(tally.binary));
    row.set_process(std::string(tally.process));
    row.set_script(std::string(tally.script));
    row.set_user(std::string(tally.user));
    row.set_pid(tally.pid);
    row.set_processes(tally.processes);
    row.set_tid(tally.tid);
    row.set_threads(tally.threads);
    row.set_execs(tally.execs);
    row.set_reason(std::string(tally.waits.reason()));
    row.set_holder(std::string(tally.waits.holder()));
    row.set_holders(tally.waits.holders());
    row.set_file(std::string(tally.file));
    row.set_line(tally.line);
    for (const std::string_view frame : tally.frames) row.add_frames(std::string(frame));
    *row.mutable_self() = MakeUsage(profile.events.front(), tally.self, whole, recorded);
    *row.mutable_total() = MakeUsage(profile.events.front(), tally.total, whole, recorded);
  }
}

void AddExecs(const Profile& profile, v1::Top& top) {
  for (const auto& [source, count] : profile.execs) top.set_execs(top.execs() + count);
  std::vector<TopTally> sources = TallyExecSources(profile);
  KeepHottest(sources, false, kMostExecSources);
  for (const TopTally& tally : sources) {
    v1::ExecSource& source = *top.add_exec_sources();
    source.set_name(std::string(tally.name));
    source.set_pid(tally.pid);
    source.set_script(std::string(tally.script));
    source.set_execs(tally.execs);
    source.set_program(std::string(tally.process));
  }
}

void AddMatched(const Profile& profile, const v1::TopOptions& options, TopAnswer& answer) {
  const std::string pattern = Printable(NeighboursOf(options));
  std::vector<TopTally> matched = TallyFunctions(profile);
  std::erase_if(matched, [&](const auto& tally) { return !MatchesFunction(pattern, tally.name); });
  const size_t omitted = KeepHottest(matched, true, kMostMatched);
  AddRows(profile, matched, *answer.top.mutable_matched());

  const std::string option =
      fmt::format("{} \"{}\"", options.has_callers() ? "--callers" : "--callees", pattern);
  if (matched.empty() && profile.samples > 0) {
    answer.warnings.push_back(fmt::format("{} matches no function; {}", option,
                                          CountFunctions(profile).DescribeNearest(pattern)));
  } else if (matched.size() > 1) {
    std::vector<std::string> names;
    for (const TopTally& tally :
         std::span(matched).first(std::min(matched.size(), kMatchesNamed))) {
      names.push_back(fmt::format("{} ({})", BriefFunctionName(tally.name), tally.binary));
    }
    answer.warnings.push_back(fmt::format("{} matches {} functions, which count as one: {}{}",
                                          option, matched.size() + omitted, fmt::join(names, ", "),
                                          matched.size() > names.size() ? ", ..." : ""));
  }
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

TopAnswer MakeTop(const Profile& profile, const v1::TopOptions& options) {
  const Profile::Event& event = profile.events.front();
  const uint64_t whole = TotalWeight(profile.slices);
  const Nanos recorded = RecordedTime(profile.slices);
  TopAnswer answer;
  v1::Top& top = answer.top;
  top.set_event(event.name);
  top.set_in_cores(event.in_cores());
  top.set_in_threads(event.in_threads());
  top.set_idle_threads(profile.idle_threads);
  if (profile.idle_threads > 0)
    *top.mutable_idle() = MakeUsage(event, profile.idle_weight, 0, recorded);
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

  const size_t limit = options.limit() == 0 ? kDefaultTopRows : options.limit();
  if (top.by() == v1::GROUPING_STACK) {
    const HottestStacks stacks = TallyStacks(profile, limit);
    top.set_rows_omitted(stacks.omitted);
    AddRows(profile, stacks.rows, *top.mutable_rows());
  } else {
    std::vector<TopTally> tallies = Tally(profile, options);
    top.set_rows_omitted(KeepHottest(tallies, options.sort_by_total(), limit));
    AddRows(profile, tallies, *top.mutable_rows());
  }
  AddExecs(profile, top);
  if (!NeighboursOf(options).empty()) AddMatched(profile, options, answer);
  return answer;
}

}  // namespace profd
