#include "lib/query/boots.h"

#include <algorithm>

#include "lib/base/keep_largest.h"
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
  KeepLargest(later.memory_changes, kMostMemoryChanges, SizeOf);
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

NamedBoots::NamedBoots(std::span<const Recording> boots) {
  for (const Recording& boot : boots) {
    parts.push_back({boot.window, *symbolizers.emplace_back(boot.new_symbolizer()), boot.filter,
                     boot.kept_with});
  }
}

Result<JoinedProfile> BuildProfileOfBoots(const ProfileSpec& spec,
                                          std::span<const NamedWindow> parts) {
  ProfileBuilder builder(spec);
  if (parts.size() > 1) {
    // A host may boot with a clock that is behind.
    Nanos wall_begin = kNever;
    Nanos wall_end = 0;
    for (const NamedWindow& part : parts) {
      wall_begin = std::min(wall_begin, part.window.held_begin() + part.window.wall_offset);
      wall_end = std::max(wall_end, part.window.held_end() + part.window.wall_offset);
    }
    builder.ShareSlices(wall_begin, wall_end);
  }
  std::vector<WindowFacts> of_parts(parts.size());
  std::vector<std::string> left_out;
  for (size_t i = parts.size(); i-- > 0;) {
    const Window& window = parts[i].window;
    Result<WindowFacts> own = builder.Add(window, parts[i].filter, parts[i].symbolizer);
    if (!own.ok()) {
      const Code code = own.error().code;
      if (i + 1 == parts.size() || (code != Code::kFailedPrecondition && code != Code::kDataLoss))
        return own.error();
      left_out.push_back("an earlier boot is left out: " + own.error().message);
      const HoleCause cause =
          code == Code::kDataLoss ? HoleCause::kDamaged : HoleCause::kNotRecording;
      own = WindowFacts{.held_begin = window.held_begin(),
                        .holes = {{cause, window.begin, window.end}}};
    }
    of_parts[i] = WithLostNames(*std::move(own), parts[i].symbolizer.lacking());
  }
  BootJoiner joiner;
  for (size_t i = 0; i < parts.size(); ++i) joiner.Add(parts[i].window, std::move(of_parts[i]));
  JoinedProfile joined{builder.Finish(), joiner.facts(), joiner.window()};
  std::ranges::move(left_out, std::back_inserter(joined.profile.remarks));
  return joined;
}

}  // namespace profd
