#include "lib/explain/examine.h"

#include "lib/explain/incidents.h"
#include "lib/recording/name_pattern.h"

namespace profd::explain {
namespace {

constexpr size_t kMostAtOneTime = 64;
constexpr size_t kSpareReadings = 10;  // For symptoms that the samples do not bear out.

// Causes and their effects begin about this near to each other.
constexpr Nanos kOneTime = 10 * kSecond;

// As far as a summary tells. It decides only the order of work.
bool MayBeSelected(const Symptom& symptom, const Filter& selection) {
  if (symptom.key.program.name.empty()) return true;
  const Filter of_cgroups{.cgroups = selection.cgroups,
                          .units = selection.units,
                          .containers = selection.containers,
                          .pods = selection.pods};
  return of_cgroups.MatchesCgroup(symptom.key.cgroup, symptom.container) &&
         (selection.pids.empty() || symptom.pids.size() == kMostSummaryPids ||
          std::ranges::find_first_of(selection.pids, symptom.pids) != selection.pids.end()) &&
         (selection.comms.empty() ||
          std::ranges::any_of(selection.comms, [&](const std::string& comm) {
            return MatchesComm(comm, symptom.key.program.name);
          }));
}

bool NeedsBaseline(const Symptom& symptom) {
  const Signal signal = symptom.key.signal;
  return !symptom.standing && signal != Signal::kResident && signal != Signal::kEnds &&
         signal != Signal::kOomKills;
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
    case Signal::kMemoryStall:
      return DiagnoseMemoryStall(comparison);
    case Signal::kSteal:
      return DiagnoseSteal(comparison);
  }
  return std::nullopt;
}

Result<std::vector<Finding>> DiagnoseAll(std::span<const Symptom> symptoms, Evidence& evidence) {
  std::vector<Comparison> comparisons;
  std::vector<Span> spans;
  for (const Symptom& symptom : symptoms) {
    const Comparison& comparison = comparisons.emplace_back(evidence, symptom);
    spans.insert(spans.end(), {comparison.baseline(), comparison.focus()});
  }
  PROFD_TRY(evidence.Load(std::move(spans)));
  std::vector<Finding> findings;
  for (const Comparison& comparison : comparisons) {
    PROFD_TRY(CheckCancelled(evidence.window()));
    if (NeedsBaseline(comparison.symptom()) && evidence.RecordedSeconds(comparison.baseline()) < 1)
      continue;
    if (std::optional<Finding> finding = Diagnose(comparison))
      findings.push_back(*std::move(finding));
  }
  return findings;
}

}  // namespace

Result<Examination> Examine(std::vector<Symptom> symptoms, const Window& window,
                            const Filter& universe, const Filter& selection, Symbolizer& symbolizer,
                            size_t wanted) {
  std::ranges::stable_sort(symptoms, [&](const Symptom& a, const Symptom& b) {
    // A standing wait is seldom a deadlock, but all of them take one reading.
    const auto order = [&](const Symptom& one) {
      return std::tuple(one.standing, MayBeSelected(one, selection), one.Weight());
    };
    return order(a) != order(b) ? order(a) > order(b) : a.key < b.key;
  });
  std::vector<Finding> findings;
  std::vector<Hole> damage;
  size_t fruitful = 0;
  for (size_t readings = 0;
       fruitful < wanted && readings < wanted + kSpareReadings && !symptoms.empty(); ++readings) {
    const Symptom first = symptoms.front();
    const auto at_that_time = std::ranges::stable_partition(symptoms, [&](const Symptom& other) {
      return first.standing ? !other.standing
                            : std::abs(other.span.begin - first.span.begin) > kOneTime;
    });
    const auto batch = std::span(at_that_time).first(std::min(at_that_time.size(), kMostAtOneTime));
    std::set<ProgramName> suspects;
    for (const Symptom& symptom : batch) suspects.insert(symptom.key.program);
    Evidence evidence(window, universe, selection, symbolizer, std::move(suspects));
    PROFD_ASSIGN(std::vector<Finding> found, DiagnoseAll(batch, evidence));
    fruitful += std::ranges::any_of(found, &Finding::selected) ? 1 : 0;
    std::ranges::move(found, std::back_inserter(findings));
    for (const Span unread : evidence.unread())
      AppendHole(damage, {HoleCause::kDamaged, unread.begin, unread.end}, 0);
    symptoms.erase(at_that_time.begin(), at_that_time.end());
  }
  Examination examination{MergeIntoIncidents(std::move(findings)), symptoms.size(),
                          std::move(damage)};
  std::erase_if(examination.findings, [](const Finding& finding) { return !finding.selected; });
  FoldRepeats(examination.findings);
  return examination;
}

}  // namespace profd::explain
