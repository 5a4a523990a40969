#include "lib/recording/facts_collector.h"

#include <algorithm>

#include "lib/recording/event_names.h"
#include "lib/recording/hole_list.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/wait_holes.h"
#include "lib/recording/workload_collector.h"

namespace profd {
namespace {

constexpr size_t kMostVitals = 4096;

// Averages vital signs over buckets that are wide enough to bound their number.
class VitalsSeries {
 public:
  VitalsSeries(Nanos begin, Nanos end)
      : begin_(begin), end_(end), width_((end - begin) / kMostVitals + 1) {}

  void Add(const Vitals& vitals) {
    if (vitals.time <= begin_ || vitals.time > end_) return;
    const auto bucket = [&](Nanos time) { return (time - begin_) / width_; };
    if (points_.empty() || bucket(vitals.time) > bucket(points_.back().time)) {
      points_.push_back(vitals);
      averaged_ = 1;
      return;
    }
    Vitals& point = points_.back();
    point.time = std::max(point.time, vitals.time);
    ++averaged_;
    for (const auto sign : kVitalSigns) {
      if (point.*sign < 0) point.*sign = vitals.*sign;
      if (vitals.*sign >= 0) point.*sign += (vitals.*sign - point.*sign) / averaged_;
    }
  }

  std::vector<Vitals> Finish() { return std::move(points_); }

 private:
  Nanos begin_;
  Nanos end_;
  Nanos width_;
  float averaged_ = 0;
  std::vector<Vitals> points_;
};

}  // namespace

struct FactsCollector::Series {
  HoleList holes;
  VitalsSeries vitals;
  WorkloadCollector workloads;
  std::optional<WaitHoles> waits;
};

FactsCollector::FactsCollector(const Window& window, const Filter& filter)
    : facts_{.held_begin = window.held_begin(), .held_end = window.held_end()},
      covered_(window.begin),
      end_(window.end),
      filter_(filter),
      series_(new Series{HoleList(window),
                         {facts_.held_begin, facts_.held_end},
                         {facts_.held_begin, facts_.held_end, filter}}) {
  if (!filter.MeasuresThreadTime()) return;
  series_->waits.emplace(window, [&holes = series_->holes](const Hole& hole) {
    if (!holes.full()) holes.Add(hole);
  });
}

FactsCollector::~FactsCollector() = default;

Status FactsCollector::Add(const SegmentRef& ref, const std::optional<Segment>& segment) {
  HoleList& holes = series_->holes;
  holes.AddGapBefore(ref, covered_);
  covered_ = ref.end;
  holes.AddGap(HoleCause::kDamaged, segment ? segment->end() : ref.begin, ref.end);
  if (!segment) return {};

  facts_.host = segment->header->host;
  for (const EventInfo& event : segment->header->events) {
    const auto known = std::ranges::find(facts_.events, event.name, &EventInfo::name);
    (known == facts_.events.end() ? facts_.events.emplace_back() : *known) = event;
  }
  // A note may be learned, and so stored, a little before or after the time that it is about.
  for (const auto& block : segment->blocks) {
    PROFD_ASSIGN(const Notes notes, DecodeNotes(*block));
    for (const Hole& hole : notes.holes) {
      if (filter_.IsAffectedBy(hole.cause) && !holes.full()) holes.Add(hole);
    }
    for (const Vitals& point : notes.vitals) series_->vitals.Add(point);
  }
  return series_->waits ? series_->waits->Add(*segment) : Status();
}

Status FactsCollector::AddParts(const Segment& segment, const Dictionary& dictionary) {
  return series_->workloads.Add(segment, dictionary);
}

bool FactsCollector::HasParts(const Segment& segment) {
  return std::ranges::any_of(segment.blocks, [](const auto& block) {
    return !block->Part(PartTag::kWorkloadVitals).empty();
  });
}

Result<WindowFacts> FactsCollector::Finish() {
  if (facts_.events.empty()) {
    return Error{Code::kDataLoss,
                 "everything recorded in this window is damaged on disk; try a wider window"};
  }
  if (filter_.measure == Measure::kWall &&
      std::ranges::none_of(facts_.events, [&](const auto& event) {
        return IsClockEvent(event.type, event.config) && filter_.Matches(event);
      })) {
    return Error{Code::kFailedPrecondition,
                 "--wall needs samples of cpu-clock or task-clock, and this window has none; use "
                 "--waits, or add cpu-clock to sampling.events"};
  }
  if (series_->waits) {
    series_->waits->Finish(facts_);
    facts_.events = {ThreadTimeEvent(filter_.measure)};
  }
  series_->holes.AddGap(HoleCause::kNotRecording, covered_, end_);
  facts_.holes = series_->holes.Finish();
  facts_.vitals = series_->vitals.Finish();
  facts_.workloads = series_->workloads.Finish();
  return std::move(facts_);
}

}  // namespace profd
