#include "lib/explain/scan.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "lib/base/keep_largest.h"
#include "lib/base/text.h"
#include "lib/explain/grid.h"
#include "lib/explain/summary_reader.h"
#include "lib/explain/wording.h"

namespace profd::explain {
namespace {

// Seconds are searched in chunks, each with a margin for context. What outlasts a margin shows in
// the overview, which has longer steps.
constexpr Nanos kChunk = 80 * kMinute;
constexpr Nanos kMargin = 10 * kMinute;
constexpr Nanos kOverviewSteps = 2016;
constexpr size_t kMostSymptoms = 20'000;
constexpr size_t kMostExaminedAlike = 4;
constexpr double kWeightWorthAHint = 2;

double AreaOf(const Symptom& symptom) {
  const bool is_rate = symptom.key.signal != Signal::kResident;
  return std::abs(symptom.level - symptom.usual) * (is_rate ? symptom.span.seconds() : 1);
}

class Scanner {
 public:
  Scanner(Span held, Span asked) : held_(held), asked_(asked) {
    if (held.length() <= kChunk) return;
    overview_.emplace(held, (held.length() / kOverviewSteps / kMinute + 1) * kMinute);
  }

  // In order of time.
  void Add(const SegmentSummary& summary) {
    while (!chunks_.empty() && CoreOf(chunks_.begin()->first).end + kMargin <= summary.begin) {
      SearchOldestChunk();
    }
    const Span near = Span{summary.begin, summary.end}.Widened(kMargin).Within(held_);
    for (Nanos chunk = ChunkOf(near.begin); chunk <= ChunkOf(near.end - 1); ++chunk) {
      chunks_.try_emplace(chunk, CoreOf(chunk).Widened(kMargin).Within(held_), kSummaryStep)
          .first->second.Add(summary);
    }
    if (overview_) overview_->Add(summary);
  }

  std::vector<Symptom> Finish() {
    while (!chunks_.empty()) SearchOldestChunk();
    if (overview_) AddLongSymptoms();
    for (Symptom& symptom : symptoms_) symptom.ongoing &= symptom.span.end + kMargin > held_.end;
    FoldRoutine();
    std::erase_if(symptoms_, [&](const Symptom& symptom) {
      // Trouble that began earlier still is trouble, but a new level of work has become the usual.
      const bool trouble =
          !symptom.newcomer && (symptom.IsTrouble() || symptom.key.signal == Signal::kResident);
      const bool usual = symptom.ongoing && !symptom.standing && !trouble &&
                         symptom.span.begin + kSummaryStep < asked_.begin;
      if (usual && symptom.Weight() > (earlier ? earlier->Weight() : kWeightWorthAHint))
        earlier = symptom;
      return usual || !symptom.span.Overlaps(asked_);
    });
    return std::move(symptoms_);
  }

  bool overflowed = false;
  std::optional<Symptom> earlier;  // The weightiest that was left out as the usual.

 private:
  Nanos ChunkOf(Nanos time) const { return (time - held_.begin) / kChunk; }
  Span CoreOf(Nanos chunk) const {
    return {held_.begin + chunk * kChunk, held_.begin + (chunk + 1) * kChunk};
  }

  void SearchOldestChunk() {
    const auto chunk = chunks_.extract(chunks_.begin());
    const Span core = CoreOf(chunk.key());
    overflowed |= chunk.mapped().overflowed();
    chunk.mapped().FindSymptoms(asked_.begin, [&](Symptom symptom) {
      if (symptom.standing ? core.end >= held_.end : core.Holds(symptom.span.begin))
        Keep(std::move(symptom));
    });
  }

  void Keep(Symptom symptom) {
    symptoms_.push_back(std::move(symptom));
    if (symptoms_.size() <= kMostSymptoms) return;
    overflowed = true;
    // A standing wait weighs nothing, but may be a deadlock.
    KeepLargest(symptoms_, kMostSymptoms / 2,
                [](const Symptom& one) { return std::pair(one.standing, one.Weight()); });
  }

  void AddLongSymptoms() {
    std::multimap<SeriesKey, size_t> fine;
    for (size_t i = 0; i < symptoms_.size(); ++i) fine.emplace(symptoms_[i].key, i);
    overview_->FindSymptoms(asked_.begin, [&](Symptom coarse) {
      const Signal signal = coarse.key.signal;
      if (coarse.standing || coarse.span.length() < kMargin || signal == Signal::kEnds ||
          signal == Signal::kOomKills) {
        return;
      }
      bool known = false;
      for (auto [entry, end] = fine.equal_range(coarse.key); entry != end; ++entry) {
        Symptom& symptom = symptoms_[entry->second];
        // A chunk that began within it took its end for a change.
        if (!symptom.standing && symptom.dips() != coarse.dips() && !coarse.ongoing &&
            std::abs(symptom.span.begin - coarse.span.end) < kMargin &&
            symptom.span.length() >= kMargin) {
          symptom.span = {};
        }
        if (symptom.standing || symptom.dips() != coarse.dips() ||
            !symptom.span.Overlaps(coarse.span))
          continue;
        // It ran to the end of its chunk, and so has the better start but no end.
        if (symptom.ongoing && symptom.span.end < coarse.span.end) {
          symptom.span.end = coarse.span.end;
          symptom.level = coarse.level;
          symptom.ongoing = coarse.ongoing;
        }
        known |= AreaOf(symptom) * 2 >= AreaOf(coarse);
      }
      if (!known) symptoms_.push_back(std::move(coarse));
    });
    std::erase_if(symptoms_, [](const Symptom& symptom) { return symptom.span.length() == 0; });
  }

  // The latest of several alike stands for all. Each run of a job may have a new cgroup and pid.
  void FoldRoutine() {
    std::map<std::pair<SeriesKey, bool>, std::vector<Symptom>> groups;
    for (Symptom& symptom : std::exchange(symptoms_, {})) {
      SeriesKey key = symptom.key;
      if (symptom.newcomer) key.cgroup.clear();
      if (key.signal == Signal::kResident) key.detail.clear();
      // Each may have had another victim.
      if (key.signal == Signal::kOomKills || symptom.standing) {
        symptoms_.push_back(std::move(symptom));
        continue;
      }
      groups[{key, symptom.dips()}].push_back(std::move(symptom));
    }
    for (auto& [unused, group] : groups) {
      std::ranges::stable_sort(group, std::greater(), AreaOf);
      for (auto first = group.begin(); first != group.end();) {
        const auto end = std::find_if(first + 1, group.end(), [&](const Symptom& other) {
          return AreaOf(other) * 3 < AreaOf(*first);
        });
        Fold({first, end});
        first = end;
      }
    }
  }

  void Fold(std::span<Symptom> alike) {
    const bool small = IsSmall(alike[alike.size() / 2]);
    std::ranges::stable_sort(alike, {}, [](const Symptom& one) { return one.span.begin; });
    // Those of one time are of different processes, and no repeats.
    std::vector<size_t> starts = {0};
    for (size_t i = 1; i < alike.size(); ++i) {
      if (alike[i].span.begin > alike[i - 1].span.end + kSummaryStep) starts.push_back(i);
    }
    const Symptom& first = alike.front();
    const bool routine =
        HappenedAllAlong(first, starts.size(), {first.span.begin, alike.back().span.begin},
                         {asked_.begin, held_.end});
    const bool ends = alike.front().key.signal == Signal::kEnds;
    if (routine && small && !ends) return;
    // A few may each have a cause of their own, which only their samples tell.
    const bool folded = routine || starts.size() > (ends ? 1 : kMostExaminedAlike);
    for (Symptom& symptom : alike.subspan(folded ? starts.back() : 0)) {
      symptom.occurrences = folded ? starts.size() : 1;
      symptom.routine = routine;
      symptoms_.push_back(std::move(symptom));
    }
  }

  Span held_;
  Span asked_;
  std::map<Nanos, Grid> chunks_;
  std::optional<Grid> overview_;
  std::vector<Symptom> symptoms_;
};

}  // namespace

Result<Scan> ScanWindow(const Window& window, Span asked, const Filter& universe,
                        Symbolizer& symbolizer) {
  const Span held{std::max<Nanos>(window.held_begin(), 0), window.held_end()};
  Scan scan;
  if (held.length() == 0) return scan;
  Scanner scanner(held, asked);
  const auto add = [&](const SegmentRef& /*ref*/, const SegmentSummary& one) { scanner.Add(one); };
  PROFD_ASSIGN(WindowFacts facts, ReadSummaries(window, asked, universe, symbolizer, add));
  scan.holes = std::move(facts.holes);
  scan.remarks = std::move(facts.remarks);
  scan.symptoms = scanner.Finish();
  if (const std::optional<Symptom>& earlier = scanner.earlier) {
    scan.remarks.push_back(fmt::format(
        "{} changed {} before the window, and has stayed so; ask for a longer window",
        earlier->key.program.name.empty() ? "the host" : Printable(Label(earlier->key.program)),
        FormatDuration((asked.begin - earlier->span.begin) / kSecond * kSecond)));
  }
  if (scanner.overflowed) {
    scan.remarks.emplace_back("the window has too many programs to search all; ask for less time");
  }
  return scan;
}

}  // namespace profd::explain
