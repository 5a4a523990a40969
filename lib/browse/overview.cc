#include "lib/browse/overview.h"

#include <algorithm>
#include <numeric>

#include "lib/base/text.h"
#include "lib/explain/evidence.h"
#include "lib/explain/observer.h"
#include "lib/explain/summary_reader.h"

namespace profd {
namespace {

using explain::Span;
using Series = SegmentSummary::Series;

constexpr std::string_view kOtherCode = "[other code]";
constexpr std::string_view kNewProcesses = "[new processes]";

class OverviewBuilder {
 public:
  OverviewBuilder(Span wall, size_t most_slices, Measure measure)
      : wall_(wall),
        step_(std::max(RoundStep(wall.length(), most_slices), kSummaryStep)),
        measure_(measure),
        binary_(accumulator_.InternBinary({})) {
    Profile& profile = accumulator_.profile();
    profile.wall_begin = wall.begin;
    profile.wall_end = wall.end;
    profile.slices = CutIntoSlices(wall.begin, wall.end, step_, 0, {}, {});
    for (Slice& slice : profile.slices) slice.recorded = 0;
    const bool on_cpu = measure == Measure::kCpu;
    profile.events = {{on_cpu ? "cpu-clock" : ThreadTimeEvent(measure).name, true, kMillisecond}};
  }

  void Add(const SegmentSummary& summary, Nanos wall_offset) {
    PlaceSteps(summary, wall_offset);
    summary_ = &summary;
    for (auto series = summary.series.begin(); series != summary.series.end(); ++series) {
      const SeriesKey& key = series->key;
      if (key.signal == Signal::kWait && measure_ != Measure::kCpu) {
        AddRows(key, key.detail.empty() ? kOtherCode : key.detail, series->values);
      }
      if (measure_ == Measure::kWaits) continue;
      if (key.signal == Signal::kNewbornCpu) AddRows(key, kNewProcesses, series->values);
      if (key.signal == Signal::kCpu) AddCpu(*series, {series + 1, summary.series.end()});
    }
  }

  Profile Finish() { return std::move(accumulator_.profile()); }

 private:
  // The steps of a summary that lie in one slice.
  struct Run {
    size_t slice = 0;
    size_t begin = 0;
    size_t end = 0;
  };

  // A whole step goes to the slice that has its middle, and so does the time that it recorded.
  void PlaceSteps(const SegmentSummary& summary, Nanos wall_offset) {
    const Nanos first = summary.first_step() * kSummaryStep;
    std::vector<Hole> gaps = {{HoleCause::kNotRecording, first, summary.begin}};
    // Running time is still known without waits.
    std::ranges::copy_if(summary.holes, std::back_inserter(gaps), [&](const Hole& hole) {
      return hole.cause != HoleCause::kNoWaits || measure_ == Measure::kWaits;
    });
    const std::vector<Slice> steps =
        CutIntoSlices(first, summary.end, kSummaryStep, wall_offset, gaps, {});
    runs_.clear();
    for (size_t i = 0; i < steps.size(); ++i) {
      const Nanos middle = steps[i].wall_begin + kSummaryStep / 2;
      if (!wall_.Holds(middle)) continue;
      const size_t slice = (middle - wall_.begin) / step_;
      if (runs_.empty() || runs_.back().slice != slice) runs_.push_back({slice, i});
      runs_.back().end = i + 1;
      accumulator_.profile().slices[slice].recorded += steps[i].recorded;
    }
  }

  // The series of a program's functions follow that of all its CPU time.
  void AddCpu(const Series& whole, std::span<const Series> later) {
    std::vector<float> rest = whole.values;
    for (const auto& [key, unused, values] : later) {
      if (key.signal != Signal::kFunctionCpu || key.program != whole.key.program ||
          key.cgroup != whole.key.cgroup) {
        break;
      }
      if (key.detail.empty()) continue;
      AddRows(key, key.detail, values);
      std::ranges::transform(rest, values, rest.begin(), std::minus());
    }
    AddRows(whole.key, kOtherCode, rest);
  }

  void AddRows(const SeriesKey& key, std::string_view function, const std::vector<float>& values) {
    Profile::Task task{.process = Printable(key.program.name),
                       .cgroup = Printable(key.cgroup),
                       .script = Printable(key.program.script),
                       .container = summary_->ContainerAt(key.cgroup)};
    if (measure_ != Measure::kCpu) task.reason = NameOf(key.reason);
    Profile::Row row{.task = accumulator_.InternTask(std::move(task)),
                     .node = accumulator_.InternNode(
                         0, accumulator_.InternFunction({Printable(function), binary_}))};
    for (const Run& run : runs_) {
      const std::span part = std::span(values).subspan(run.begin, run.end - run.begin);
      // No host has so many threads, but a damaged summary may.
      constexpr double kMostSeconds = 1e9;
      const double seconds = std::min(std::reduce(part.begin(), part.end(), 0.0), kMostSeconds);
      row.slice = run.slice;
      row.samples = std::llround(std::max(seconds, 0.0) * 1000);
      row.weight = row.samples * kMillisecond;
      if (row.weight > 0) accumulator_.Add(row);
    }
    if (accumulator_.ShrinkIfFull()) binary_ = accumulator_.InternBinary({});
  }

  Span wall_;
  Nanos step_;
  Measure measure_;
  Accumulator accumulator_;
  uint32_t binary_;                          // Summaries name none.
  const SegmentSummary* summary_ = nullptr;  // The one that is being added.
  std::vector<Run> runs_;
};

}  // namespace

Result<JoinedProfile> BuildOverview(std::span<const NamedWindow> parts, const SegmentHeader& latest,
                                    size_t most_slices) {
  // The wall clock may have been set during so long a window, so each segment has its own offset.
  Span wall{kNever, 0};
  for (const NamedWindow& part : parts) {
    const Window& window = part.window;
    const Span held = explain::InWallTime(window, {window.held_begin(), window.held_end()});
    wall = {std::min({wall.begin, held.begin, held.end - 1}),
            std::max({wall.end, held.end, held.begin})};
  }
  const Filter& filter = parts.back().filter;
  const Measure measure = filter.measure;
  OverviewBuilder builder(wall, most_slices, measure);
  BootJoiner joiner;
  for (const NamedWindow& part : parts) {
    const Window& window = part.window;
    const auto add = [&](const SegmentRef& ref, const SegmentSummary& summary) {
      builder.Add(summary, ref.wall_offset);
    };
    PROFD_ASSIGN(WindowFacts facts,
                 ReadSummaries(window, {window.begin, window.end}, {}, part.symbolizer, add));
    std::erase_if(facts.holes, [&](const Hole& hole) { return !filter.IsAffectedBy(hole.cause); });
    for (Hole& hole : facts.holes) {
      const Span span = explain::InWallTime(window, {hole.begin, hole.end});
      hole.begin = span.begin - window.wall_offset;
      hole.end = std::max(span.begin, span.end) - window.wall_offset;
    }
    facts.host = latest.host;
    facts.events = latest.events;
    facts.held_begin = window.held_begin();
    facts.held_end = window.held_end();
    joiner.Add(window, std::move(facts));
  }
  JoinedProfile joined{builder.Finish(), joiner.facts(), joiner.window()};
  std::vector<std::string>& remarks = joined.profile.remarks;
  // Those of summaries are about waits, or say that there is no CPU time.
  if (measure != Measure::kCpu || std::ranges::none_of(latest.events, explain::TellsCpuTime))
    remarks = joined.facts.remarks;
  if (measure == Measure::kWall &&
      std::ranges::count(joined.facts.holes, HoleCause::kNoWaits, &Hole::cause) > 0)
    remarks.emplace_back(kUnderstatedWaits);
  if (joined.profile.resolution > 1)
    remarks.emplace_back(
        "there are too many programs to keep each, so small amounts are estimates");
  return joined;
}

}  // namespace profd
