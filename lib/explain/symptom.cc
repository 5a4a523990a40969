#include "lib/explain/symptom.h"

#include <cmath>

namespace profd::explain {
namespace {

// A change matters less and less for going on, so that one which lasts hides no incident.
double WeightOfLength(double seconds) {
  constexpr double kMinuteLong = 60;
  return std::sqrt(std::min(seconds, kMinuteLong)) *
         (1 + std::log10(std::max(seconds / kMinuteLong, 1.0)));
}

}  // namespace

double Symptom::Weight() const {
  if (standing) return 0;
  // How many threads a new service has in its ordinary waits says little.
  const double most = key.reason == WaitReason::kLock ? 2 : 0.5;
  const double size =
      newcomer && ongoing && IsTrouble() ? std::min(level - usual, most) : std::abs(level - usual);
  // A program that starts and goes on running was mostly meant to.
  const double novelty = !newcomer ? 1 : ongoing ? 0.3 : 0.7;
  const double length = WeightOfLength(span.seconds()) * novelty;
  switch (key.signal) {
    case Signal::kCpu:
    case Signal::kFunctionCpu:
      return size * length * (dips() ? 0.5 : 1);
    case Signal::kNewbornCpu:
      return size * length;
    case Signal::kWait:
      // Threads queue for a CPU in any number, at little harm to each.
      return (key.reason == WaitReason::kCpu ? std::sqrt(size) / 4 : 1.5 * size) * length;
    case Signal::kLongWait:
      // Less, so that it leads only where the waits grew longer and not more.
      return (key.reason == WaitReason::kCpu ? std::sqrt(size) / 5 : size) * length;
    case Signal::kIdleWait:
      // A shell waits for each command, and a thread that never resumes may simply be done.
      return (key.reason == WaitReason::kChild ? 0.1
              : ongoing                        ? 0.3
                                               : 0.5) *
             std::sqrt(size) * length;
    case Signal::kExecs:
      return std::sqrt(size / 200) * length;
    case Signal::kResident:
      return 3 * std::sqrt(size / 200) * (newcomer ? 0.7 : 1);
    case Signal::kEnds:
      return 2;
    case Signal::kOomKills:
      return 100;
    case Signal::kMemoryStall:
      return 2 * std::sqrt(size) * length;
    case Signal::kSteal:
      return 3 * size * length;
  }
  return 0;
}

}  // namespace profd::explain
