#include "lib/explain/finding.h"

#include "lib/base/proto_time.h"
#include "lib/base/text.h"

namespace profd::explain {

std::string_view NameOf(Kind kind) {
  constexpr std::string_view kNames[] = {"cpu",
                                         "noisy_neighbour",
                                         "process_storm",
                                         "gc",
                                         "lock",
                                         "deadlock",
                                         "disk",
                                         "peer",
                                         "pipe",
                                         "quota",
                                         "steal",
                                         "memory",
                                         "oom",
                                         "exit",
                                         "restart",
                                         "stopped",
                                         "stall",
                                         "cpu_wait",
                                         "dip"};
  static_assert(std::size(kNames) == static_cast<size_t>(Kind::kDip) + 1);
  return kNames[static_cast<size_t>(kind)];
}

Finding FindingAbout(const Comparison& comparison, Kind kind, const Selector& selects) {
  const Symptom& symptom = comparison.symptom();
  Finding finding{kind, symptom.span, symptom.key.program, symptom.container, symptom.newcomer};
  finding.message.set_ongoing(symptom.ongoing);

  finding.message.set_occurrences(symptom.occurrences);
  if (comparison.baseline().length() > 0) {
    const Span baseline = InWallTime(comparison.evidence().window(), comparison.baseline());
    SetNanos(finding.message.mutable_baseline_start(), baseline.begin);
    SetNanos(finding.message.mutable_baseline_end(), baseline.end);
  }
  const double direction = symptom.dips() ? -1 : 1;
  const auto lives = comparison.By(selects, [&](const Activity& activity) {
    return std::tuple(activity.actor->life->pid, activity.actor->life,
                      comparison.evidence().Selects(activity));
  });
  double most = -std::numeric_limits<double>::infinity();
  for (const auto& [key, shift] : lives) {
    const auto& [pid, life, selected] = key;
    const double change = shift.growth() * direction;
    // Other processes of the name go on as before, and vary a little.
    finding.selected |= selected && change > 0.2 * std::min(shift.now, shift.usual);
    if (change <= most) continue;
    most = change;
    SetProcess(finding, *life);
  }
  for (const auto& [key, shift] : lives) {
    const auto& [pid, life, selected] = key;
    if (pid != finding.message.pid()) continue;
    finding.selected |= selected;
    // Summaries may lack a program that does nothing.
    finding.newcomer &= life->born == 0 || life->born >= symptom.baseline.end - kNewcomerAge;
  }
  Symptom confirmed = symptom;
  confirmed.newcomer = finding.newcomer;
  finding.message.set_weight(confirmed.Weight());
  if (!symptom.key.cgroup.empty()) finding.message.set_cgroup(Printable(symptom.key.cgroup));
  return finding;
}

void SetProcess(Finding& finding, const Life& life) {
  finding.program = *life.program;
  finding.container = life.container;
  finding.kernel = life.kernel;
  finding.parent_pid = life.parent_pid;
  finding.message.set_pid(life.pid);
  if (!life.cgroups.empty()) finding.message.set_cgroup(Printable(life.cgroups.back()));
}

void SetAmounts(Finding& finding, std::string_view unit, double level, double baseline) {
  finding.message.set_unit(std::string(unit));
  finding.message.set_level(level);
  finding.message.set_baseline(baseline);
}

}  // namespace profd::explain
