#include "lib/explain/examine.h"

#include "lib/explain/incidents.h"
#include "lib/recording/name_pattern.h"

namespace profd::explain {
namespace {

constexpr size_t kMostAtOneTime = 64;

// Causes and their effects begin about this near to each other.
constexpr Nanos kOneTime = 10 * kSecond;

// As far as a summary tells. It decides only the order of work.
bool MayBeSelected(const Symptom& symptom, const Filter& selection) {
  if (symptom.key.program.name.empty()) return true;
  const Filter of_cgroups{
      .cgroups = selection.cgroups, .units = selection.units, .containers = selection.containers};
  return of_cgroups.MatchesCgroup(symptom.key.cgroup) &&
         (selection.pids.empty() || symptom.pids.size() == kMostSummaryPids ||
          std::ranges::find_first_of(selection.pids, symptom.pids) != selection.pids.end()) &&
         (selection.comms.empty() ||
          std::ranges::any_of(selection.comms, [&](const std::string& comm) {
            return MatchesComm(comm, symptom.key.program.name);
          }));
}

bool NeedsBaseline(const Symptom& symptom) {
  const Signal signal = symptom.key.signal;
  return signal != Signal::kResident && signal != Signal::kEnds && signal != Signal::kOomKills;
}

std::optional<Finding> Diagnose(const Comparison& comparison) {
  switch (comparison.symptom().key.signal) {
    case Signal::kCpu:
    case Signal::kFunctionCpu:
      return comparison.symptom().dips() ? DiagnoseDip(comparison) : DiagnoseWork(comparison);
    case Signal::kWait:
    case Signal::kLongWait:
    case Signal::kIdleWait:
      return DiagnoseWaits(comparison);
    case Signal::kNewbornCpu:
    case Signal::kExecs:
      return DiagnoseStorm(comparison);
    case Signal::kResident:
      return DiagnoseGrowth(comparison);
    case Signal::kEnds:
      return DiagnoseEnd(comparison);
    case Signal::kOomKills:
      return DiagnoseKill(comparison);
    case Signal::kSteal:
      return DiagnoseSteal(comparison);
  }
  return std::nullopt;
}

}  // namespace

Result<Examination> Examine(std::vector<Symptom> symptoms, const Window& window,
                            const Filter& universe, const Filter& selection, Symbolizer& symbolizer,
                            size_t most_readings) {
  std::ranges::stable_sort(symptoms, [&](const Symptom& a, const Symptom& b) {
    // A standing wait is seldom a deadlock, but all of them take one reading.
    const auto order = [&](const Symptom& one) {
      return std::tuple(one.standing, MayBeSelected(one, selection), one.Weight());
    };
    return order(a) != order(b) ? order(a) > order(b) : a.key < b.key;
  });
  std::vector<Finding> findings;
  std::vector<Hole> damage;
  std::optional<Evidence> evidence;
  for (size_t readings = 0; readings < most_readings && !symptoms.empty(); ++readings) {
    const Symptom first = symptoms.front();
    const auto at_that_time = std::ranges::stable_partition(symptoms, [&](const Symptom& other) {
      return first.standing ? !other.standing
                            : std::abs(other.span.begin - first.span.begin) > kOneTime;
    });
    const std::span<const Symptom> batch(at_that_time);
    if (!evidence || evidence->size() > kLargestEvidence)
      evidence.emplace(window, universe, selection, symbolizer);
    std::vector<Comparison> comparisons;
    std::vector<Span> spans;
    for (const Symptom& symptom : batch.first(std::min(batch.size(), kMostAtOneTime))) {
      const Comparison& comparison = comparisons.emplace_back(*evidence, symptom);
      spans.insert(spans.end(), {comparison.baseline(), comparison.focus()});
    }
    PROFD_TRY(evidence->Load(std::move(spans)));
    for (const Span unread : evidence->unread()) {
      AppendHole(damage, {HoleCause::kDamaged, unread.begin, unread.end}, 0);
    }
    for (const Comparison& comparison : comparisons) {
      if (window.cancelled && window.cancelled()) return Error{Code::kCancelled, "cancelled"};
      const bool has_baseline = comparison.baseline().length() == 0 ||
                                evidence->RecordedSeconds(comparison.baseline()) >= 1;
      if (!has_baseline && NeedsBaseline(comparison.symptom())) continue;
      if (std::optional<Finding> finding = Diagnose(comparison))
        findings.push_back(*std::move(finding));
    }
    symptoms.erase(at_that_time.begin(), at_that_time.end());
  }
  Examination examination{MergeIntoIncidents(std::move(findings)), symptoms.size(),
                          std::move(damage)};
  std::erase_if(examination.findings, [](const Finding& finding) { return !finding.selected; });
  FoldRepeats(examination.findings);
  return examination;
}

}  // namespace profd::explain
