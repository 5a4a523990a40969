// Findings about time on the CPUs.
#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/explain/finding.h"
#include "lib/explain/places.h"
#include "lib/explain/wording.h"
#include "lib/query/key_of_largest.h"

namespace profd::explain {
namespace {

constexpr double kLeastWorkGrowth = 0.1;  // Cores, or threads that wait for one.
constexpr double kIdleCores = 0.02;
constexpr double kShareOfKind = 0.35;

constexpr std::string_view kCollectors[] = {
    // HotSpot.
    "GangWorker::*", "WorkerThread::run*", "ConcurrentGCThread::run*", "VM_G1*", "VM_GenCollect*",
    "VM_Serial*", "VM_ParallelGC*", "VM_Parallel*Collect*",
    // Go, CPython and V8.
    "runtime.gcBgMarkWorker*", "runtime.gcAssistAlloc*", "runtime.bgsweep", "gc_collect*",
    "_PyGC_Collect*", "v8::internal::Heap::CollectGarbage*", "v8::internal::*Scaveng*",
    "v8::internal::*Marking*"};

// HotSpot's own names, for a JVM without symbols.
bool IsCollectorThread(std::string_view name) {
  return StartsWithAny(name, {"GC Thread#", "G1 Conc#", "G1 Refine#", "ZWorker", "Shenandoah GC"});
}

// Those that were at work before, and now wait more for a CPU.
struct Delayed {
  const ProgramName* most = nullptr;
  Shift shift;
  bool selected = false;
};

Delayed FindDelayed(const Comparison& comparison, const ProgramName* culprit) {
  const auto running = comparison.By(&Activity::running, &Activity::program);
  if (MostGrown(running)->second.growth() > 2 * running.at(culprit).growth()) return {};
  const auto queues = [&](const Activity& one) {
    return one.reason == WaitReason::kCpu && one.program() != culprit && !one.newborn &&
           !one.actor->life->kernel && !YieldsByDesign(*one.program()) &&
           running.contains(one.program()) && running.at(one.program()).usual > 0;
  };
  const auto programs = comparison.By(queues, &Activity::program);
  const Shift all = comparison.Total(queues);
  if (all.growth() < kLeastWorkGrowth || all.now < 1.5 * all.usual) return {};
  const auto chosen = comparison.By(
      [&](const Activity& one) { return queues(one) && comparison.evidence().Selects(one); },
      &Activity::program);
  const bool selected =
      !chosen.empty() && MostGrown(chosen)->second.growth() >= kLeastWorkGrowth / 2;
  return {MostGrown(selected ? chosen : programs)->first, all, selected};
}

void AddDelays(const Comparison& comparison, const ProgramName* culprit, Shift cores,
               Finding& finding) {
  const Delayed delayed = FindDelayed(comparison, culprit);
  if (delayed.most == nullptr) return;
  finding.effects.push_back(
      fmt::format("{} of other programs waited for a CPU, {}, most of all in {}.",
                  Threads(delayed.shift.now), UpFrom(delayed.shift.usual), Label(*delayed.most)));
  const double harm = delayed.shift.growth();
  const bool stranger =
      finding.newcomer || (cores.usual < kIdleCores / 4 && harm >= 3 * kLeastWorkGrowth);
  const bool outside = !finding.selected && delayed.selected;
  finding.selected |= delayed.selected;
  if (finding.kind != Kind::kCpu || finding.kernel || !(stranger || outside)) return;
  finding.kind = Kind::kNoisyNeighbour;
  finding.message.set_weight(finding.message.weight() * (1 + std::min(2 * harm, 2.0)));
  finding.message.set_command(DiffCommand(comparison, "--wall"));
}

}  // namespace

std::optional<Finding> DiagnoseWork(const Comparison& comparison) {
  const Symptom& symptom = comparison.symptom();
  const ProgramName* program = comparison.evidence().Find(symptom.key.program);
  const Selector runs = RunningWork(comparison);
  const Shift cores = comparison.Total(runs);
  GrownCode code = comparison.FindGrownCode(runs);
  const double growth = symptom.key.signal == Signal::kCpu ? cores.growth() : code.shift.growth();
  if (growth < std::max(kLeastWorkGrowth, (symptom.level - symptom.usual) / 4)) return std::nullopt;

  Finding finding = FindingAbout(comparison, Kind::kCpu, runs);
  SetAmounts(finding, "cores", cores.now, cores.usual);
  finding.message.set_command(DiffCommand(comparison, finding.kernel ? "" : CommOption(*program)));
  if (finding.newcomer) {
    finding.headline =
        fmt::format("{} started, and used {} cores.", Label(*program), Amount(cores.now));
  } else if (cores.growth() >= kLeastWorkGrowth) {
    finding.headline = fmt::format("{} used {} cores, {}.", Label(*program), Amount(cores.now),
                                   UpFrom(cores.usual));
  } else {
    finding.headline = fmt::format("{} turned to other work, and used {} cores against {} before.",
                                   Label(*program), Amount(cores.now), Amount(cores.usual));
  }

  FunctionMatcher collectors(comparison.evidence(), kCollectors);
  const auto collects = [&](const Activity& one) {
    return runs(one) && (IsCollectorThread(one.actor->name) || collectors.In(one.stack));
  };
  const double least = kShareOfKind * std::max(cores.growth(), code.shift.growth());
  if (const Shift gc = comparison.Total(collects); gc.growth() >= least) {
    finding.kind = Kind::kGc;
    code =
        comparison.FindGrownCode([&](const Activity& one) { return runs(one) && !collects(one); });
    if (code.shift.growth() < kIdleCores) code = {};
    finding.cause =
        fmt::format("Garbage collection took {} of them, {}.", Amount(gc.now), UpFrom(gc.usual));
    if (!code.function.empty())
      finding.cause += fmt::format(" Its own work grew most{}.", InCode(code));
  } else if (const Shift reclaim = comparison.Within(runs, kReclaimFunctions);
             reclaim.growth() >= least) {
    finding.kind = Kind::kMemory;
    finding.cause = fmt::format("The kernel took {} of them to reclaim memory{}.",
                                Amount(reclaim.now), InCode(code));
  } else {
    finding.cause = fmt::format("{} of them went{}{}.", Amount(code.shift.now),
                                InCode(code).replace(0, 3, " to"),
                                code.callee.empty() ? "" : ", mostly in " + Code(code.callee));
  }
  finding.message.set_function(code.function);
  AddDelays(comparison, program, cores, finding);
  return finding;
}

std::optional<Finding> DiagnoseDip(const Comparison& comparison) {
  const Evidence& evidence = comparison.evidence();
  const ProgramName* program = evidence.Find(comparison.symptom().key.program);
  const Selector runs = RunningWork(comparison);
  const Shift cores = comparison.Total(runs);
  if (cores.growth() > -kLeastWorkGrowth || cores.now > cores.usual / 2) return std::nullopt;
  Finding finding = FindingAbout(comparison, Kind::kDip, runs);
  SetAmounts(finding, "cores", cores.now, cores.usual);
  finding.headline = fmt::format("{} did less work: {} cores, down from {}.", Label(*program),
                                 Amount(cores.now), Amount(cores.usual));
  finding.message.set_command(DiffCommand(comparison, "--wall " + CommOption(*program)));
  const auto waits =
      comparison.By([&](const Activity& one) { return !one.running() && comparison.IsAbout(one); },
                    [&](const Activity& one) {
                      return std::pair(one.reason, SiteFunctionOf(evidence, one.stack));
                    });
  const auto* most = MostGrown(waits);
  if (most == nullptr) finding.message.set_command(DiffCommand(comparison, CommOption(*program)));
  if (most != nullptr && most->second.growth() > 0) {
    finding.message.set_function(evidence.names().functions[most->first.second].name);
    finding.cause =
        fmt::format("Its threads waited more {}, in {}. What held back its work was not recorded.",
                    WaitedFor(most->first.first), Code(finding.message.function()));
  }
  return finding;
}

std::optional<Finding> DiagnoseStorm(const Comparison& comparison) {
  const Evidence& evidence = comparison.evidence();
  const ProgramName* program = evidence.Find(comparison.symptom().key.program);
  const auto young = [&](const Activity& one) {
    return one.running() && one.newborn && comparison.IsAbout(*one.starter);
  };
  Finding finding = FindingAbout(comparison, Kind::kProcessStorm, young);
  const Shift cores = comparison.Total(young);
  auto starters = comparison.By(young, &Activity::starter);
  Shift execs;
  std::map<std::string, double> children;
  const double seconds = evidence.RecordedSeconds(comparison.focus());
  const double seconds_before = evidence.RecordedSeconds(comparison.baseline());
  for (const Execs& some : evidence.execs()) {
    if (!comparison.IsAbout(*some.starter)) continue;
    const Shift rate{comparison.focus().Holds(some.time) ? some.count / seconds : 0,
                     comparison.baseline().Holds(some.time) ? some.count / seconds_before : 0};
    execs += rate;
    starters[some.starter] += rate;
    children[some.program] += rate.growth();
    finding.selected |= some.selected && rate.now > 0;
  }
  constexpr double kLeastExecs = 10;
  constexpr size_t kLeastProcesses = 5;
  const size_t sampled =
      comparison.By(young, [](const Activity& one) { return one.actor->life->pid; }).size();
  if ((cores.growth() < kLeastWorkGrowth || sampled < kLeastProcesses) &&
      execs.growth() < kLeastExecs)
    return std::nullopt;
  SetProcess(finding, *MostGrown(starters)->first);
  finding.selected |= MostGrown(starters)->first->selected;
  for (const auto& [child, shift] : comparison.By(young, &Activity::program))
    finding.holders.insert(*child);
  children.erase("");
  if (const Life& starter = *MostGrown(starters)->first;
      starter.ended - 2 * kNewbornAge < starter.born) {
    SetAmounts(finding, "cores", cores.now, cores.usual);
    finding.headline = fmt::format("Short processes of {} used {} cores, {}.", Label(*program),
                                   Amount(cores.now), UpFrom(cores.usual));
    finding.cause = "Who started them was not recorded.";
  } else if (execs.growth() >= 1) {
    SetAmounts(finding, "execs/s", execs.now, execs.usual);
    finding.headline = fmt::format("{} started {} short processes a second, {}{}.", Label(*program),
                                   Amount(execs.now), UpFrom(execs.usual),
                                   children.empty() ? "" : ", mostly " + KeyOfLargest(children));
    finding.cause = fmt::format("They used {} cores.", Amount(cores.now));
  } else {
    SetAmounts(finding, "cores", cores.now, cores.usual);
    finding.headline = fmt::format("{} forked short processes that used {} cores, {}.",
                                   Label(*program), Amount(cores.now), UpFrom(cores.usual));
  }
  finding.message.set_command(TopCommand(comparison, "--by parent"));
  return finding;
}

Finding DiagnoseSteal(const Comparison& comparison) {
  const Symptom& symptom = comparison.symptom();
  Finding finding =
      FindingAbout(comparison, Kind::kSteal, [](const Activity& /*one*/) { return false; });
  finding.selected = true;
  SetAmounts(finding, "percent", 100 * symptom.level, 100 * symptom.usual);
  finding.headline =
      fmt::format("The hypervisor took {:.0f}% of the host's CPU time as steal, up from {:.0f}%.",
                  100 * symptom.level, 100 * symptom.usual);
  finding.cause = "The cause lies outside this machine.";
  finding.message.set_command(TopCommand(comparison, "--by process"));
  return finding;
}

}  // namespace profd::explain
