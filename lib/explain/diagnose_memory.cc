// Findings about memory.
#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/explain/finding.h"
#include "lib/explain/places.h"
#include "lib/explain/wording.h"
#include "lib/query/key_of_largest.h"

namespace profd::explain {
namespace {

constexpr std::string_view kFaults[] = {"handle_mm_fault", "*exc_page_fault", "do_page_fault"};

// The code that touched new pages.
GrownCode FaultingCode(const Comparison& comparison, int32_t pid) {
  FunctionMatcher faults(comparison.evidence(), kFaults);
  return comparison.FindGrownCode(
      [&](const Activity& one) { return one.actor->life->pid == pid && faults.In(one.stack); });
}

std::string TellOfFaults(const GrownCode& code) {
  return code.function.empty() ? "" : fmt::format("It touched new memory{}.", InCode(code));
}

bool IsInCgroup(const Life& life, const std::string& cgroup) {
  return cgroup == "/" || std::ranges::any_of(life.cgroups, [&](const std::string& own) {
           return (own + "/").starts_with(cgroup + "/");
         });
}

}  // namespace

std::optional<Finding> DiagnoseGrowth(const Comparison& comparison) {
  const Symptom& symptom = comparison.symptom();
  const int32_t pid = ParseInteger<int32_t>(symptom.key.detail).value_or(0);
  Finding finding = FindingAbout(comparison, Kind::kMemory, InProcess(pid));
  finding.message.set_pid(pid);
  for (const auto& [key, life] : comparison.evidence().lives()) {
    if (life.pid != pid || *life.program != symptom.key.program) continue;
    SetProcess(finding, life);
    finding.selected = life.selected;
  }
  finding.grew = true;
  const auto size = [](double mebibytes) {
    return static_cast<uint64_t>(std::min(mebibytes, 1e12)) * kMiB;
  };
  SetAmounts(finding, "bytes", static_cast<double>(size(symptom.level)),
             static_cast<double>(size(symptom.usual)));
  finding.headline =
      fmt::format("The resident memory of {} grew to {}, up from {}.", Label(finding.program),
                  FormatSize(size(symptom.level)),
                  symptom.usual <= 1 ? "next to none" : FormatSize(size(symptom.usual)));
  const GrownCode code = FaultingCode(comparison, pid);
  finding.cause =
      code.function.empty() ? "No sample shows which code took it." : TellOfFaults(code);
  finding.message.set_function(code.function);
  finding.message.set_command(TopCommand(comparison, fmt::format("--pid {} --no-kernel", pid)));
  // Work that is mostly page faults is the growth itself.
  const auto runs = [&](const Activity& one) {
    return one.running() && one.actor->life->pid == pid;
  };
  finding.side_effect =
      comparison.Within(runs, kFaults).growth() < comparison.Total(runs).growth() / 8;
  return finding;
}

std::optional<Finding> DiagnoseMemoryStall(const Comparison& comparison) {
  constexpr double kLeastThreads = 0.05;
  const Evidence& evidence = comparison.evidence();
  const Symptom& symptom = comparison.symptom();
  const std::string& cgroup = symptom.key.cgroup;
  FunctionMatcher faults(evidence, kFaults);
  FunctionMatcher reclaim(evidence, kReclaimFunctions);
  const auto stalls = [&](const Activity& one) {
    return (cgroup.empty() || IsInCgroup(*one.actor->life, cgroup)) && !one.actor->life->kernel &&
           (faults.In(one.stack) || reclaim.In(one.stack));
  };
  const auto programs = comparison.By(stalls, &Activity::program);
  const auto* most = MostGrown(programs);
  if (most == nullptr || most->second.growth() < kLeastThreads) return std::nullopt;
  const auto own = [&](const Activity& one) { return one.program() == most->first && stalls(one); };
  Finding finding = FindingAbout(comparison, Kind::kMemory, own);
  const GrownCode code = comparison.FindGrownCode(own);
  SetAmounts(finding, "percent", 100 * symptom.level, 100 * symptom.usual);
  finding.message.set_function(code.function);
  finding.headline = fmt::format(
      "{} was short of memory, and stalled for it {:.0f}% of the time, up from {:.0f}%.",
      cgroup.empty() ? "The host" : "The cgroup " + Printable(cgroup), 100 * symptom.level,
      100 * symptom.usual);
  finding.cause =
      fmt::format("{} of {} stood in page faults and reclaim{}, {}.", Threads(most->second.now),
                  Label(finding.program), InCode(code), UpFrom(most->second.usual));
  double limit = 0;
  for (const CgroupReading& reading : evidence.cgroups()) {
    if (reading.cgroup == cgroup && comparison.focus().Holds(reading.span.end))
      limit = std::max(limit, reading.signs.memory_limit);
  }
  if (limit > 0)
    finding.cause += fmt::format(" The limit was {}.", FormatSize(static_cast<uint64_t>(limit)));
  // Its ancestors and the host stall with it, and say less.
  finding.message.set_weight(finding.message.weight() * (limit > 0 ? 1.5 : 1));
  finding.message.set_command(DiffCommand(comparison, "--wall " + CommOption(finding.program)));
  return finding;
}

std::optional<Finding> DiagnoseKill(const Comparison& comparison) {
  const Evidence& evidence = comparison.evidence();
  const Symptom& symptom = comparison.symptom();
  const CgroupReading* innermost = nullptr;
  for (const CgroupReading& reading : evidence.cgroups()) {
    if (reading.signs.oom_kills > 0 && symptom.span.Holds(reading.span.end) &&
        (innermost == nullptr || reading.cgroup.size() > innermost->cgroup.size())) {
      innermost = &reading;
    }
  }
  if (innermost == nullptr) return std::nullopt;

  // The kernel names its victim only in its log. It picks the largest, which may take a while to
  // go.
  const Span deaths =
      innermost->span.Within(comparison.focus().Widened(kSecond)).Widened(kSecond / 2);
  const auto died = [&](const Life* life) {
    return deaths.Holds(life->ended) && IsInCgroup(*life, innermost->cgroup);
  };
  std::map<const Life*, double> sizes;
  for (const Resize& resize : evidence.resizes()) {
    if (died(resize.life))
      sizes[resize.life] = std::max(sizes[resize.life], static_cast<double>(resize.to));
  }
  FunctionMatcher faults(evidence, kFaults);
  std::map<const Life*, double> suspects = sizes;
  constexpr double kBytesACoreSecond = 256 * kMiB;
  evidence.ForEach(comparison.focus(), [&](const Activity& one, double /*threads*/) {
    const Life* life = one.actor->life;
    if (!died(life)) return;
    if (faults.In(one.stack)) suspects[life] += one.span.seconds() * kBytesACoreSecond;
    // In a cgroup, any death is a likely one.
    if (innermost->cgroup != "/" && !one.newborn) suspects.try_emplace(life);
  });
  const Life* victim = suspects.empty() ? nullptr : KeyOfLargest(suspects);

  Finding finding =
      FindingAbout(comparison, Kind::kOom, InProcess(victim != nullptr ? victim->pid : -1));
  finding.selected = true;  // A shortage of memory may touch anyone.
  const double kills = innermost->signs.oom_kills;
  SetAmounts(finding, "processes", kills, 0);
  if (symptom.level > kills)
    finding.effects.push_back(
        fmt::format("It ended {:.0f} more elsewhere.", symptom.level - kills));
  const double limit = innermost->signs.memory_limit;
  finding.headline = fmt::format(
      "The kernel's OOM killer ended {:.0f} {}{}{}.", kills, kills > 1 ? "processes" : "process",
      innermost->cgroup == "/" ? "" : " in cgroup " + Printable(innermost->cgroup),
      limit > 0 ? ", whose limit is " + FormatSize(static_cast<uint64_t>(limit)) : "");
  finding.message.set_command(TopCommand(comparison, "--by process"));
  finding.cause = "Which one was not recorded.";
  finding.container = innermost->container;
  if (victim == nullptr) return finding;
  SetProcess(finding, *victim);
  finding.span = {victim->ended, victim->ended + kSecond};
  finding.selected = victim->selected || innermost->cgroup == "/" ||
                     evidence.selection().MatchesCgroup(innermost->cgroup, innermost->container);
  const GrownCode code = FaultingCode(comparison, victim->pid);
  finding.message.set_function(code.function);
  finding.cause =
      fmt::format("{} (pid {}) ended just then{}. {}", Label(finding.program), victim->pid,
                  sizes.contains(victim)
                      ? ", after growing to " + FormatSize(static_cast<uint64_t>(sizes[victim]))
                      : "",
                  TellOfFaults(code));
  return finding;
}

}  // namespace profd::explain
