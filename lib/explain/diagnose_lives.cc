// Findings about processes that grew, were killed or ended.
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

Selector InProcess(int32_t pid) {
  return [pid](const Activity& one) { return one.actor->life->pid == pid; };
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
  if (victim == nullptr) return finding;
  SetProcess(finding, *victim);
  finding.span = {victim->ended, victim->ended + kSecond};
  finding.selected = victim->selected || innermost->cgroup == "/" ||
                     evidence.selection().MatchesCgroup(innermost->cgroup);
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

std::optional<Finding> DiagnoseEnd(const Comparison& comparison) {
  constexpr Nanos kOverlap = 2 * kSecond;  // A successor may start a little before.
  constexpr Nanos kShortestLife = 5 * kSecond;
  constexpr Nanos kLongestJob = 10 * kMinute;
  constexpr double kLeastIdleThreads = 0.02;
  const Evidence& evidence = comparison.evidence();
  const Symptom& symptom = comparison.symptom();
  const ProgramName* program = evidence.Find(symptom.key.program);
  auto cores =
      comparison.By([&](const Activity& one) { return one.running() && one.program() == program; },
                    [](const Activity& one) { return one.actor->life; });
  const Life* gone = nullptr;
  const Life* successor = nullptr;
  size_t successors = 0;
  size_t survivors = 0;
  for (const auto& [key, life] : evidence.lives()) {
    if (life.program != program) continue;
    if (symptom.span.Holds(life.ended) && life.ended - kShortestLife >= life.born) {
      if (comparison.IsAbout(life) && (gone == nullptr || cores[&life].usual > cores[gone].usual))
        gone = &life;
    } else if (comparison.focus().Holds(life.born + kOverlap) && life.ended >= symptom.span.end) {
      if (successor == nullptr || life.born < successor->born) successor = &life;
      ++successors;
    } else if (life.born < symptom.span.begin && life.ended > symptom.span.end + kOverlap &&
               comparison.IsAbout(life)) {
      ++survivors;
    }
  }
  if (gone == nullptr) return std::nullopt;
  // A service waits for requests, and a job computes until it is done.
  const bool young = gone->ended - kLongestJob < gone->born;
  const bool job = young && comparison
                                    .Total([&](const Activity& one) {
                                      return one.actor->life == gone && one.awaits_work;
                                    })
                                    .usual < kLeastIdleThreads;
  // Jobs and a server's workers come and go, but a service that keeps restarting is in trouble.
  const bool restarts =
      successor != nullptr && successor->born - gone->ended <= gone->ended - gone->born;
  if ((job && symptom.occurrences > 1) ||
      (symptom.routine && (survivors > 0 || (young && !restarts))))
    return std::nullopt;

  Finding finding = FindingAbout(comparison, successor != nullptr ? Kind::kRestart : Kind::kExit,
                                 InProcess(gone->pid));
  SetProcess(finding, *gone);
  finding.selected = gone->selected || (successor != nullptr && successor->selected);
  finding.born = gone->born;
  finding.span = {gone->ended,
                  std::max(gone->ended, successor != nullptr ? successor->born : 0) + kSecond};
  SetAmounts(finding, "cores", 0, cores[gone].usual);
  const double worth = (1 + 2 * cores[gone].usual) * (successor != nullptr ? 1.5 : 1) *
                       (survivors > 0 ? 0.4 : 1) * (job ? 0.2 : 1);
  finding.message.set_weight(finding.message.weight() * worth);
  finding.headline = fmt::format(
      "{} (pid {}) ended{}, and {}.", Label(*program), gone->pid,
      gone->born > 0 ? " after " + FormatDuration((gone->ended - gone->born) / kSecond * kSecond)
                     : "",
      successor != nullptr
          ? fmt::format("was restarted as pid {} within {}", successor->pid,
                        FormatDuration(std::max<Nanos>(successor->born - gone->ended, 0) / kSecond *
                                           kSecond +
                                       kSecond))
      : survivors > 0 ? fmt::format("{} of that name went on", survivors)
                      : "no other took its place");
  finding.cause = fmt::format("It had been using {} cores. Its exit status was not recorded.",
                              Amount(cores[gone].usual));
  if (successors > 1 && successor->ended < comparison.focus().end && survivors == 0) {
    finding.cause +=
        fmt::format(" That one ended too, and at least {} were started in all.", successors);
  }
  finding.message.set_command(ThreadsCommand(comparison, gone->ended - kSecond / 4,
                                             fmt::format("--pid {} --idle", gone->pid)));
  return finding;
}

}  // namespace profd::explain
