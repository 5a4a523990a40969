#include "lib/query/summaries.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/query/boots.h"
#include "lib/query/convert.h"
#include "lib/query/diff.h"
#include "lib/query/filter_advice.h"
#include "lib/query/profile_builder.h"
#include "lib/query/profile_message.h"
#include "lib/query/sites.h"
#include "lib/query/threads.h"
#include "lib/query/top.h"
#include "lib/query/top_workloads.h"
#include "lib/symbols/symbolizer.h"

namespace profd {
namespace {

constexpr size_t kLongestPattern = 4096;

Status CheckNeighbours(const v1::TopOptions& options) {
  if (options.neighbours_case() == v1::TopOptions::NEIGHBOURS_NOT_SET) return {};
  const char* field = options.has_callers() ? "top.callers" : "top.callees";
  if (options.by() != v1::GROUPING_UNSPECIFIED && options.by() != v1::GROUPING_FUNCTION) {
    return Error{Code::kInvalidArgument, fmt::format("{} lists functions, so it cannot go with {}",
                                                     field, v1::Grouping_Name(options.by()))};
  }
  if (NeighboursOf(options).empty() || NeighboursOf(options).size() > kLongestPattern) {
    return Error{Code::kInvalidArgument, fmt::format("{} must name a function, in at most {} bytes",
                                                     field, kLongestPattern)};
  }
  return {};
}

TaskDetail DetailFor(v1::Grouping by) {
  switch (by) {
    case v1::GROUPING_PROCESS:
      return TaskDetail::kProcess;
    case v1::GROUPING_THREAD:
      return TaskDetail::kThread;
    case v1::GROUPING_PARENT:
      return TaskDetail::kParent;
    case v1::GROUPING_CGROUP:
      return TaskDetail::kCgroup;
    case v1::GROUPING_CONTAINER:
    case v1::GROUPING_POD:
      return TaskDetail::kContainer;
    default:
      return TaskDetail::kProgram;
  }
}

v1::Coverage CoverageOf(const NamedWindow& source, const WindowFacts& facts) {
  return ToCoverage(source.window, WithLostNames(facts, source.symbolizer.lacking()));
}

// Rates of wall time are over all that was recorded, so each missing wait would pass for a change.
Status CheckHasAllWaits(const WindowFacts& facts, const Filter& filter, std::string_view side) {
  if (filter.measure != Measure::kWall ||
      std::ranges::count(facts.holes, HoleCause::kNoWaits, &Hole::cause) == 0) {
    return {};
  }
  return Error{Code::kFailedPrecondition,
               fmt::format("--wall cannot compare a {} that lacks waits; use --waits, or choose "
                           "another time ({})",
                           side, fmt::join(facts.remarks, "; "))};
}

Result<v1::SummarizeResponse> ResponseAbout(const NamedWindow& source, const WindowFacts& facts,
                                            const Profile& profile, const ProfileSpec& spec) {
  v1::SummarizeResponse response;
  *response.mutable_coverage() = CoverageOf(source, facts);
  *response.mutable_host() = ToProto(facts.host);
  if (profile.samples == 0 && profile.idle_threads == 0) {
    PROFD_ASSIGN(const auto advice, ExplainEmptyFilter(source.window, source.filter,
                                                       source.kept_with, source.symbolizer));
    response.mutable_warnings()->Add(advice.begin(), advice.end());
  }
  for (const std::string& text : ProfileWarnings(profile, spec, source.filter))
    response.add_warnings(text);
  return response;
}

// Each part is of one boot.
Result<v1::SummarizeResponse> SummarizeParts(std::span<const NamedWindow> parts,
                                             const v1::TopOptions& options) {
  const ProfileSpec spec{
      .tasks = DetailFor(options.by()),
      .lines = options.by() == v1::GROUPING_LINE,
      .holders = true,
      .skip_idle = !options.idle(),
      .most_slices = options.points() == 0 ? kDefaultTopPoints : options.points()};
  const NamedWindow& source = parts.back();
  PROFD_ASSIGN(const JoinedProfile joined, BuildProfileOfBoots(spec, parts));
  const auto& [profile, facts, window] = joined;
  PROFD_ASSIGN(v1::SummarizeResponse response, ResponseAbout(source, facts, profile, spec));
  *response.mutable_coverage() = ToCoverage(window, facts);
  TopAnswer answer = MakeTop(profile, options);
  AddWorkloads(facts, profile.slices, source.window.wall_offset, answer.top);
  *response.mutable_top() = std::move(answer.top);
  for (const std::string& warning : answer.warnings) response.add_warnings(warning);
  if (options.by() == v1::GROUPING_PARENT && !source.filter.CanMatchExecs()) {
    response.add_warnings(
        "execs are left out, since --tid, --cpu, --function and --reason cannot select them");
  }
  return response;
}

}  // namespace

Status CheckSummaryOptions(const v1::SummarizeRequest& request) {
  if (!v1::Grouping_IsValid(request.top().by())) {
    return Error{Code::kInvalidArgument,
                 "top.by is unknown to this profd; group by function, process, cgroup, binary, "
                 "thread, parent, user, stack, reason, line, container or pod"};
  }
  const bool has_waits =
      request.filter().measure() != v1::MEASURE_UNSPECIFIED || !request.filter().reasons().empty();
  if (!has_waits && (request.top().by() == v1::GROUPING_REASON || request.top().idle())) {
    return Error{Code::kInvalidArgument, "GROUPING_REASON and top.idle need filter.measure"};
  }
  PROFD_TRY(CheckNeighbours(request.top()));
  const double rate = request.diff().false_alarm_rate();
  if (!(rate >= 0 && rate < 1)) {
    return Error{Code::kInvalidArgument,
                 fmt::format("diff.false_alarm_rate is {}; give a chance between 0 and 1", rate)};
  }
  PROFD_TRY(CheckAtMost("top.limit", request.top().limit(), kMostTopRows));
  PROFD_TRY(CheckAtMost("top.points", request.top().points(), kMostTopPoints));
  return CheckAtMost("diff.limit", request.diff().limit(), kMostChanges);
}

Result<v1::SummarizeResponse> SummarizeTop(const NamedWindow& source,
                                           const v1::TopOptions& options) {
  return SummarizeParts({&source, 1}, options);
}

Result<v1::SummarizeResponse> SummarizeBoots(const v1::SummarizeRequest& request,
                                             std::span<const Recording> boots) {
  PROFD_ASSIGN(v1::SummarizeResponse response,
               SummarizeParts(NamedBoots(boots).parts, request.top()));
  *response.mutable_now() = ToTimestamp(WallNow());
  return response;
}

Result<v1::SummarizeResponse> SummarizeDiff(const NamedWindow& baseline, const NamedWindow& source,
                                            const v1::DiffOptions& options) {
  PROFD_ASSIGN(const WindowFacts facts, ReadFacts(source.window, source.filter));
  const ProfileSpec spec{
      .tasks = TaskDetail::kProgram, .most_slices = kDiffSlices, .rows_by_slice = true};
  ProfileBuilder builder(spec);
  PROFD_TRY(builder.ChooseEvents(facts, source.filter));
  const Result<WindowFacts> baseline_facts =
      builder.Add(baseline.window, baseline.filter, baseline.symbolizer);
  if (!baseline_facts.ok()) return baseline_facts.error().Within("baseline");
  PROFD_TRY(CheckHasAllWaits(facts, source.filter, "window"));
  PROFD_TRY(CheckHasAllWaits(*baseline_facts, source.filter, "baseline"));
  const size_t baseline_slices = builder.slice_count();
  PROFD_TRY(builder.Add(source.window, source.filter, source.symbolizer));
  Profile profile = builder.Finish();
  CutAtSites(profile);

  const std::span<const Slice> slices = profile.slices;
  const bool no_baseline = RecordedTime(slices.first(baseline_slices)) <= 0;
  if (no_baseline || RecordedTime(slices.subspan(baseline_slices)) <= 0) {
    const Window& empty = no_baseline ? baseline.window : source.window;
    const std::vector<std::string>& remarks = (no_baseline ? *baseline_facts : facts).remarks;
    return Error{
        Code::kOutOfRange,
        fmt::format("nothing of the {}, {}, can be read; {}", no_baseline ? "baseline" : "window",
                    FormatWallSpan(empty.begin + empty.wall_offset, empty.end + empty.wall_offset),
                    remarks.empty() ? "choose another time" : remarks.front())};
  }
  PROFD_ASSIGN(v1::SummarizeResponse response, ResponseAbout(source, facts, profile, spec));
  *response.mutable_diff() = MakeDiff(profile, baseline_slices, options);
  *response.mutable_diff()->mutable_baseline_coverage() = CoverageOf(baseline, *baseline_facts);
  return response;
}

Result<v1::SummarizeResponse> SummarizeProfile(const NamedWindow& source,
                                               const v1::ProfileOptions& options,
                                               const std::map<std::string, std::string>& labels) {
  const ProfileSpec spec{
      .addresses = options.addresses(), .all_events = options.all_events(), .labels = labels};
  PROFD_ASSIGN(const WindowProfile built,
               BuildProfile(spec, source.window, source.filter, source.symbolizer));
  const auto& [profile, facts] = built;
  PROFD_ASSIGN(v1::SummarizeResponse response, ResponseAbout(source, facts, profile, spec));
  WriteProfileMessage(profile, *response.mutable_profile());
  return response;
}

Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request,
                                        const Recording& recording, const Recording* baseline) {
  PROFD_TRY(CheckSummaryOptions(request));
  const auto symbolizer = recording.new_symbolizer();
  const NamedWindow source{recording.window, *symbolizer, recording.filter, recording.kept_with};
  const std::string kept_with = DescribeFilter(recording.kept_with);
  v1::SummarizeResponse response;
  if (baseline != nullptr) {
    const auto names = baseline->new_symbolizer();
    PROFD_ASSIGN(response, SummarizeDiff({baseline->window, *names, baseline->filter}, source,
                                         request.diff()));
    DeclareNotKept(*baseline, *response.mutable_diff()->mutable_baseline_coverage());
    if (const std::string other = DescribeFilter(baseline->kept_with); other != kept_with) {
      const auto shown = [](const std::string& filter) { return filter.empty() ? "none" : filter; };
      response.add_warnings(
          fmt::format("the baseline and the window were kept with different filters ({}, and {}), "
                      "which may explain some changes",
                      shown(other), shown(kept_with)));
    }
  } else if (request.has_threads()) {
    PROFD_ASSIGN(response, SummarizeThreads(source));
  } else if (request.has_profile()) {
    PROFD_ASSIGN(response, SummarizeProfile(source, request.profile(), recording.labels));
  } else {
    PROFD_ASSIGN(response, SummarizeTop(source, request.top()));
  }
  Recording asked = recording;
  if (request.has_threads()) asked.not_kept_before = 0;  // Only the window's end matters.
  DeclareNotKept(asked, *response.mutable_coverage());
  response.set_kept_with(kept_with);
  *response.mutable_now() = ToTimestamp(WallNow());
  return response;
}

}  // namespace profd
