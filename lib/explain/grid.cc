#include "lib/explain/grid.h"

#include <boost/container_hash/hash.hpp>
#include <cmath>
#include <map>
#include <numeric>

#include "lib/explain/episodes.h"

namespace profd::explain {
namespace {

constexpr size_t kMostRows = 2048;
constexpr double kThreadsOfConvoy = 2;
constexpr double kLeastMemoryGrowth = 64;  // MiB.
constexpr double kLeastGrowthShare = 0.25;
// Any program takes some memory as it starts.
constexpr double kLeastStartingGrowth = 512;
constexpr Nanos kLongestStart = 8 * kSecond;

bool CountsEvents(Signal signal) { return signal == Signal::kEnds || signal == Signal::kOomKills; }

bool IsWait(Signal signal) {
  return signal == Signal::kWait || signal == Signal::kLongWait || signal == Signal::kIdleWait;
}

// For points of a second. The noise is that of 99 samples and of 9 passes in one.
Sensitivity SensitivityFor(const SeriesKey& key) {
  switch (key.signal) {
    case Signal::kCpu:
      return {.least = 0.12, .least_area = 2.5, .least_share = 0.4, .noise = 0.05};
    case Signal::kFunctionCpu:
      return {.least = 0.25, .least_area = 2.5, .least_share = 1, .noise = 0.05};
    case Signal::kNewbornCpu:
      return {.least = 0.2, .least_area = 2, .least_share = 1, .noise = 0.05};
    case Signal::kIdleWait:
      return {.least = 0.4, .least_area = 2.5, .least_share = 3, .noise = 0.15, .warms_up = false};
    case Signal::kExecs:
      return {.least = 20, .least_area = 200, .least_share = 1, .noise = 0.5};
    case Signal::kMemoryStall:
      return {.least = 0.025, .least_area = 0.2, .least_share = 1, .noise = 0.02};
    case Signal::kSteal:
      return {.least = 0.1, .least_area = 0.5, .least_share = 1, .noise = 0.03};
    default:
      return {.least = 0.25, .least_area = 2, .least_share = 0.75, .noise = 0.15};
  }
}

}  // namespace

bool HappenedAllAlong(const Symptom& first, size_t count, Span starts, Span asked) {
  if (count < 3) return false;
  const Span watched{first.program_began, asked.end};
  // Bursts of work come at random, so the first may well be late.
  if (!first.IsTrouble() && starts.length() * 2 >= watched.length()) return true;
  const Nanos gap = starts.length() / static_cast<Nanos>(count - 1);
  const Nanos margin = watched.length() / 6;
  return (starts.begin < asked.begin ||
          starts.begin - watched.begin <= std::max(2 * gap, margin)) &&
         watched.end - starts.end <= std::max(4 * gap, margin);
}

bool IsSmall(const Symptom& symptom) {
  const double size = std::abs(symptom.level - symptom.usual);
  switch (symptom.key.signal) {
    case Signal::kResident:
      return size < 1024;
    case Signal::kExecs:
      return size * symptom.span.seconds() < 3000;
    case Signal::kEnds:
      return true;

    default:
      return size * symptom.span.seconds() < 12;
  }
}

size_t Grid::KeyHash::operator()(const SeriesKey& key) const {
  return boost::hash_value(std::tie(key.program.name, key.program.script, key.cgroup, key.signal,
                                    key.reason, key.detail));
}

Grid::Grid(Span span, Nanos step)
    : span_(span),
      step_(step),
      origin_(span.begin / kSummaryStep * kSummaryStep),
      recorded_((span.end - origin_ + step - 1) / step),
      without_waits_(recorded_.size()) {}

// Jobs come and go under ever new pids and cgroups.
void Grid::DropBriefRows() {
  overflowed_ = true;
  std::vector<std::pair<ptrdiff_t, SeriesKey>> lengths;
  for (const auto& [key, row] : rows_) {
    lengths.emplace_back(std::ranges::count_if(row.values, [](float value) { return value > 0; }),
                         key);
  }
  std::ranges::sort(lengths);
  for (const auto& [length, key] : std::span(lengths).first(kMostRows / 2)) rows_.erase(key);
}

void Grid::Add(const SegmentSummary& summary) {
  // The summary's steps from `first` on go to the grid's from `first_to` on, so many to each.
  size_t first = 0;
  size_t first_to = 0;
  std::vector<uint32_t> counts;
  for (size_t i = 0; i < summary.steps(); ++i) {
    const Nanos begin = (summary.first_step() + static_cast<Nanos>(i)) * kSummaryStep;
    const Span held = Span{begin, begin + kSummaryStep}.Within({summary.begin, summary.end});
    // What a bundle lacks of a step would count as idle time.
    if (held.Within(span_).length() < held.length()) continue;
    const size_t to = (begin - origin_) / step_;
    if (counts.empty()) std::tie(first, first_to) = std::pair(i, to);
    counts.resize(to - first_to + 1);
    ++counts.back();
    recorded_[to] += static_cast<float>(held.seconds());
    Nanos missing = 0;
    for (const Hole& hole : summary.holes) {
      if (hole.cause == HoleCause::kNoWaits)
        missing += held.Within({hole.begin, hole.end}).length();
    }
    without_waits_[to] += static_cast<float>(ToSeconds(missing));
  }
  if (counts.empty()) return;
  for (const auto& [key, pids, values] : summary.series) {
    if (rows_.size() == kMostRows && !rows_.contains(key)) DropBriefRows();
    Row& row = rows_[key];
    row.values.resize(recorded_.size());
    if (!row.container.named() && !summary.containers.empty())
      row.container = summary.ContainerAt(key.cgroup);
    for (const int32_t pid : pids) {
      if (row.pids.size() == kMostSummaryPids) break;
      if (std::ranges::count(row.pids, pid) == 0) row.pids.push_back(pid);
    }
    const float* from = &values[first];
    const std::span to(&row.values[first_to], counts.size());
    if (step_ == kSummaryStep && key.signal != Signal::kResident) {
      // Only the first may have a part from the summary before.
      to[0] += *from;
      std::copy_n(from + 1, to.size() - 1, to.begin() + 1);
      continue;
    }
    for (size_t i = 0; i < to.size(); from += counts[i++]) {
      to[i] = key.signal == Signal::kResident
                  ? std::max(to[i], *std::max_element(from, from + counts[i]))
                  : std::reduce(from, from + counts[i], to[i]);
    }
  }
}

// The steps that were recorded for one kind of series.
struct Grid::Steps {
  std::vector<uint32_t> places;
  std::vector<float> scales;  // From amounts to rates.
};

Grid::Steps Grid::StepsFor(Signal signal) const {
  const bool is_rate = signal != Signal::kResident && !CountsEvents(signal);
  const auto least_recorded = static_cast<float>(is_rate ? ToSeconds(step_) / 2 : 0);
  Steps steps;
  for (uint32_t step = 0; step < recorded_.size(); ++step) {
    const float seconds = recorded_[step] - (IsWait(signal) ? without_waits_[step] : 0);
    if (seconds <= least_recorded) continue;
    steps.places.push_back(step);
    steps.scales.push_back(is_rate ? 1 / seconds : 1);
  }
  return steps;
}

// Of one row, without the steps that were not recorded.
class Grid::Search {
 public:
  Search(const Grid& grid, const SeriesKey& key, const Row& row, const Steps& steps,
         Nanos program_began, Nanos asked_begin)
      : grid_(grid),
        key_(key),
        row_(row),
        program_began_(program_began),
        asked_begin_(asked_begin),
        steps_(steps.places),
        values_(steps.scales) {
    for (size_t i = 0; i < values_.size(); ++i) values_[i] *= row.values[steps_[i]];
  }

  void AddTo(std::vector<Symptom>& symptoms) const {
    if (CountsEvents(key_.signal)) return AddEvents(symptoms);
    if (key_.signal == Signal::kResident) return AddGrowths(symptoms);
    const double seconds = ToSeconds(grid_.step_);
    Sensitivity sensitivity = SensitivityFor(key_);
    sensitivity.noise /= std::sqrt(seconds);
    sensitivity.least_area /= seconds;
    // Traffic swells and ebbs with the day.
    if (grid_.step_ > kSummaryStep)
      sensitivity.least_share = std::max(sensitivity.least_share, 1.0);

    for (const Episode& episode : FindEpisodes(values_, sensitivity)) {
      if (!episode.rises() && key_.signal != Signal::kCpu) continue;
      AddUnlessNoise(episode, sensitivity, symptoms);
    }
    // A deadlock may be older than the window.
    const bool has_holders = key_.reason == WaitReason::kLock || key_.reason == WaitReason::kPipe;
    if (key_.signal == Signal::kLongWait && has_holders && values_.size() > 1 &&
        values_.back() > 0) {
      symptoms.emplace_back(SymptomOf({0, 1, 0, values_.size(), 0, values_.back()})).standing =
          true;
    }
  }

 private:
  Span SpanOf(size_t begin, size_t end) const {
    return Span{grid_.origin_ + steps_[begin] * grid_.step_,
                grid_.origin_ + (steps_[std::max(end, begin + 1) - 1] + 1) * grid_.step_}
        .Within(grid_.span_);
  }

  Symptom SymptomOf(const Episode& episode) const {
    const Span span = SpanOf(episode.begin, episode.end);
    return {.key = key_,
            .pids = row_.pids,
            .span = span,
            .baseline = SpanOf(episode.baseline, episode.calm_until),
            .step = grid_.step_,
            .usual = episode.usual,
            .level = episode.level,
            .ongoing = episode.end == values_.size(),
            .newcomer = !key_.program.name.empty() && span.begin <= program_began_ + kNewcomerAge,
            .program_began = key_.program.name.empty() ? grid_.span_.begin : program_began_,
            .container = row_.container};
  }

  void AddUnlessNoise(const Episode& episode, const Sensitivity& sensitivity,
                      std::vector<Symptom>& symptoms) const {
    Symptom symptom = SymptomOf(episode);
    // Before its program began, a series is no measure of how low it goes.
    size_t first = 0;
    while (first < episode.begin && SpanOf(first, first + 1).end <= program_began_) ++first;
    Episode shifted = episode;
    shifted.begin -= first;
    shifted.end -= first;
    const std::span life = std::span(values_).subspan(first);
    shifted.usual = TypicalLevel(life, shifted);
    if (Departure(shifted.usual, episode.level, sensitivity) * (episode.rises() ? 1 : -1) < 0.75)
      return;
    if (IsWithinWandering(life, shifted)) return;
    const Likes likes = FindLikes(life, shifted);
    const Span starts{SpanOf(first + likes.first, 0).begin, SpanOf(first + likes.last, 0).begin};
    if (HappenedAllAlong(symptom, likes.count, starts, {asked_begin_, grid_.span_.end})) {
      const bool convoy = symptom.IsTrouble() && episode.level - episode.usual >= kThreadsOfConvoy;
      const bool frequent = likes.count > 3 && likes.points * 10 >= life.size();
      if ((frequent && !convoy) || IsSmall(symptom)) return;
    }
    symptoms.push_back(std::move(symptom));
  }

  void AddEvents(std::vector<Symptom>& symptoms) const {
    for (size_t at = 0; at < values_.size(); ++at) {
      if (values_[at] == 0) continue;
      Symptom& symptom = symptoms.emplace_back(SymptomOf({0, at, at, at + 1, 0, values_[at]}));
      symptom.ongoing = symptom.newcomer = false;
    }
  }

  void AddGrowths(std::vector<Symptom>& symptoms) const {
    constexpr size_t kReadingPoints = 3;
    for (const Episode& growth : FindGrowths(values_)) {
      Symptom symptom = SymptomOf(growth);
      symptom.ongoing = growth.end + kReadingPoints >= values_.size();
      symptom.newcomer |= growth.usual <= 1;
      const bool starts = symptom.newcomer && symptom.span.length() < kLongestStart;
      const double least = std::max(starts ? kLeastStartingGrowth : kLeastMemoryGrowth,
                                    std::min(growth.usual * kLeastGrowthShare, 1024.0));
      if (growth.level - growth.usual >= least) symptoms.push_back(std::move(symptom));
    }
  }

  const Grid& grid_;
  const SeriesKey& key_;
  const Row& row_;
  Nanos program_began_;
  Nanos asked_begin_;
  const std::vector<uint32_t>& steps_;
  std::vector<float> values_;
};

void Grid::FindSymptoms(Nanos asked_begin, const std::function<void(Symptom)>& found) const {
  std::map<ProgramName, Nanos> began;
  for (const auto& [key, row] : rows_) {
    const auto first = std::ranges::find_if(row.values, [](float value) { return value > 0; });
    Nanos& time = began.try_emplace(key.program, kNever).first->second;
    time = std::min(time, origin_ + (first - row.values.begin()) * step_);
  }
  std::map<Signal, Steps> steps;
  for (const auto& [key, row] : rows_) {
    if (!steps.contains(key.signal)) steps[key.signal] = StepsFor(key.signal);
    std::vector<Symptom> symptoms;
    Search(*this, key, row, steps[key.signal], began[key.program], asked_begin).AddTo(symptoms);
    for (Symptom& symptom : symptoms) found(std::move(symptom));
  }
}

}  // namespace profd::explain
