#include "lib/query/summaries.h"

#include <fmt/core.h>

#include "lib/query/convert.h"
#include "lib/query/diff.h"
#include "lib/query/profile_builder.h"
#include "lib/query/profile_message.h"
#include "lib/query/top.h"
#include "lib/symbols/symbolizer.h"

namespace profd {
namespace {

Status CheckAtMost(std::string_view field, uint32_t value, uint32_t most) {
  if (value <= most) return {};
  return Error{Code::kInvalidArgument, fmt::format("{} is {}; the most is {}", field, value, most)};
}

v1::Coverage CoverageOf(const NamedWindow& source, const WindowFacts& facts) {
  return ToCoverage(source.window, WithLostNames(facts, source.symbolizer.lacking()));
}

v1::SummarizeResponse ResponseAbout(const NamedWindow& source, const WindowFacts& facts,
                                    const Profile& profile, const ProfileSpec& spec,
                                    const Filter& filter) {
  v1::SummarizeResponse response;
  *response.mutable_coverage() = CoverageOf(source, facts);
  *response.mutable_host() = ToProto(facts.host);
  for (const std::string& text : ProfileWarnings(profile, spec, filter))
    response.add_warnings(text);
  return response;
}

}  // namespace

Status CheckSummaryOptions(const v1::SummarizeRequest& request) {
  if (!v1::Grouping_IsValid(request.top().by())) {
    return Error{Code::kInvalidArgument,
                 "top.by is unknown to this profd; group by function, process, cgroup or binary"};
  }
  const double rate = request.diff().false_alarm_rate();
  if (!(rate >= 0 && rate < 1)) {
    return Error{Code::kInvalidArgument,
                 fmt::format("diff.false_alarm_rate is {}; give a chance between 0 and 1", rate)};
  }
  PROFD_TRY(CheckAtMost("top.limit", request.top().limit(), kMostTopRows));
  PROFD_TRY(CheckAtMost("top.points", request.top().points(), kMostTopPoints));
  return CheckAtMost("diff.limit", request.diff().limit(), kMostChanges);
}

Result<v1::SummarizeResponse> SummarizeTop(const NamedWindow& source, const Filter& filter,
                                           const v1::TopOptions& options) {
  const ProfileSpec spec{
      .tasks = options.by() == v1::GROUPING_PROCESS  ? TaskDetail::kProcess
               : options.by() == v1::GROUPING_CGROUP ? TaskDetail::kCgroup
                                                     : TaskDetail::kProcessName,
      .most_slices = options.points() == 0 ? kDefaultTopPoints : options.points()};
  PROFD_ASSIGN(const WindowProfile built,
               BuildProfile(spec, source.window, filter, source.symbolizer));
  const auto& [profile, facts] = built;
  v1::SummarizeResponse response = ResponseAbout(source, facts, profile, spec, filter);
  *response.mutable_top() = MakeTop(profile, options);
  return response;
}

Result<v1::SummarizeResponse> SummarizeDiff(const NamedWindow& baseline, const NamedWindow& source,
                                            const Filter& filter, const v1::DiffOptions& options) {
  PROFD_ASSIGN(const WindowFacts facts, ReadFacts(source.window));
  const ProfileSpec spec{
      .tasks = TaskDetail::kProcessName, .most_slices = kDiffSlices, .rows_by_slice = true};
  ProfileBuilder builder(spec, filter);
  PROFD_TRY(builder.ChooseEvents(facts));
  const Result<WindowFacts> baseline_facts = builder.Add(baseline.window, baseline.symbolizer);
  if (!baseline_facts.ok()) return baseline_facts.error().Within("baseline");
  const size_t baseline_slices = builder.slice_count();
  PROFD_TRY(builder.Add(source.window, source.symbolizer));
  Profile profile = builder.Finish();
  PROFD_TRY(RemarkOnEmptiness(profile, source.window, filter, source.symbolizer));

  const std::span<const Slice> slices = profile.slices;
  const bool no_baseline = RecordedTime(slices.first(baseline_slices)) <= 0;
  if (no_baseline || RecordedTime(slices.subspan(baseline_slices)) <= 0) {
    const Window& empty = no_baseline ? baseline.window : source.window;
    return Error{Code::kOutOfRange,
                 fmt::format("nothing of the {}, {}, can be read; choose another time",
                             no_baseline ? "baseline" : "window",
                             FormatWallSpan(empty.begin + empty.wall_offset,
                                            empty.end + empty.wall_offset))};
  }
  v1::SummarizeResponse response = ResponseAbout(source, facts, profile, spec, filter);
  *response.mutable_diff() = MakeDiff(profile, baseline_slices, options);
  *response.mutable_diff()->mutable_baseline_coverage() = CoverageOf(baseline, *baseline_facts);
  return response;
}

Result<v1::SummarizeResponse> SummarizeProfile(const NamedWindow& source, const Filter& filter,
                                               const v1::ProfileOptions& options,
                                               const std::map<std::string, std::string>& labels) {
  const ProfileSpec spec{
      .addresses = options.addresses(), .all_events = options.all_events(), .labels = labels};
  PROFD_ASSIGN(const WindowProfile built,
               BuildProfile(spec, source.window, filter, source.symbolizer));
  const auto& [profile, facts] = built;
  v1::SummarizeResponse response = ResponseAbout(source, facts, profile, spec, filter);
  WriteProfileMessage(profile, *response.mutable_profile());
  return response;
}

}  // namespace profd
