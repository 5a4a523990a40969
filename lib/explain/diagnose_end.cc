#include <fmt/core.h>

#include "lib/explain/finding.h"
#include "lib/explain/wording.h"

namespace profd::explain {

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
  const Shift idle = comparison.Total(
      [&](const Activity& one) { return one.actor->life == gone && one.awaits_work; });
  const bool job = young && idle.usual < kLeastIdleThreads;
  // Jobs and a server's workers come and go, but a service that keeps restarting is in trouble.
  const bool restarts =
      successor != nullptr && successor->born - gone->ended <= gone->ended - gone->born;
  if ((job && symptom.occurrences > 1) ||
      (symptom.routine && (survivors > 0 || (young && !restarts))))
    return std::nullopt;

  if (!restarts) successor = nullptr;  // A command was run again.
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
  finding.side_effect = survivors > 0;
  const auto in_seconds = [](Nanos time) { return FormatDuration(time / kSecond * kSecond); };
  std::string sequel = survivors > 0 ? fmt::format("{} of that name went on", survivors)
                                     : "no other took its place soon";
  if (successor != nullptr) {
    const Nanos down = std::max<Nanos>(successor->born - gone->ended, 0);
    sequel = fmt::format("was restarted as pid {} within {}", successor->pid,
                         in_seconds(down + kSecond));
  }
  finding.headline =
      fmt::format("{} (pid {}) ended{}, and {}.", Label(*program), gone->pid,
                  gone->born > 0 ? " after " + in_seconds(gone->ended - gone->born) : "", sequel);
  finding.cause = fmt::format("It had been using {} cores. Its exit status was not recorded.",
                              Amount(cores[gone].usual));
  if (successor != nullptr && successors > 1 && successor->ended < comparison.focus().end &&
      survivors == 0) {
    finding.cause +=
        fmt::format(" That one ended too, and at least {} were started in all.", successors);
  }
  finding.message.set_command(ThreadsCommand(comparison, gone->ended - kSecond / 4,
                                             fmt::format("--pid {} --idle", gone->pid)));
  return finding;
}

}  // namespace profd::explain
