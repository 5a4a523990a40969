#include "lib/explain/incidents.h"

namespace profd::explain {
namespace {

constexpr Nanos kSlack = 3 * kSecond;
constexpr size_t kMostEffects = 2;

bool IsAny(const Finding& finding, std::initializer_list<Kind> kinds) {
  return std::ranges::count(kinds, finding.kind) > 0;
}

// It says that something is wrong, and not what.
bool IsVague(const Finding& finding) {
  return IsAny(finding, {Kind::kStall, Kind::kCpuWait, Kind::kDip});
}

// Nothing that profd records can cause these.
bool IsFinal(const Finding& finding) {
  return IsAny(finding, {Kind::kOom, Kind::kDeadlock, Kind::kStopped, Kind::kQuota});
}

bool IsWork(const Finding& finding) { return IsAny(finding, {Kind::kCpu, Kind::kNoisyNeighbour}); }

// Too little to keep anyone waiting.
bool IsMildWork(const Finding& finding) {
  constexpr double kMildCores = 0.5;
  return finding.kind == Kind::kCpu && finding.message.level() < kMildCores;
}

// Among the findings of one program and time, the highest leads.
double Claim(const Finding& finding) {
  const auto factor = [&]() -> double {
    if (finding.side_effect) return finding.kind == Kind::kMemory ? 0.3 : 1e-2;
    switch (finding.kind) {
      case Kind::kOom:
      case Kind::kDeadlock:
        return 1e4;
      case Kind::kStopped:
      case Kind::kQuota:
        return 1e2;
      case Kind::kExit:
      case Kind::kRestart:
      case Kind::kGc:
      case Kind::kProcessStorm:
        return 10;
      case Kind::kMemory:
        return 4;
      case Kind::kLock:
        return 2;
      case Kind::kStall:
        return 0.1;
      case Kind::kCpuWait:
      case Kind::kDip:
        return 1e-2;
      default:
        return 1;
    }
  };
  return factor() * finding.message.weight();
}

bool BeginTogether(const Finding& cause, const Finding& effect) {
  // Samples show a small effect only some time after it began.
  return effect.span.begin >= cause.span.begin - kSlack &&
         effect.span.begin <= cause.span.begin + 2 * kSlack &&
         effect.span.begin < cause.span.end + kSlack;
}

bool BeginsDuring(const Finding& cause, const Finding& effect) {
  // A program that started and runs on is the background of all that comes later.
  const bool background = cause.newcomer && cause.message.ongoing() && !IsFinal(cause);
  return BeginTogether(cause, effect) ||
         (!background && Span{cause.span.begin, cause.span.end + kSlack}.Holds(effect.span.begin));
}

bool Follows(const Finding& cause, const Finding& effect) {
  return BeginTogether(cause, effect) ||
         (BeginsDuring(cause, effect) && effect.message.weight() <= cause.message.weight());
}

bool LastsAlike(const Finding& cause, const Finding& effect) {
  return BeginTogether(cause, effect) &&
         effect.span.end <= cause.span.end + kSlack + cause.span.length() / 2;
}

bool Coincide(const Finding& one, const Finding& other) {
  return std::abs(one.span.begin - other.span.begin) < kSlack &&
         std::abs(one.span.end - other.span.end) < kSlack;
}

bool AreKin(const Finding& one, const Finding& other) {
  const std::string& cgroup = one.message.cgroup();
  return one.parent_pid == other.message.pid() || other.parent_pid == one.message.pid() ||
         (cgroup.size() > 1 && cgroup == other.message.cgroup());
}

// The process that ended lived just for that time.
bool IsEndOfJob(const Finding& cause, const Finding& end) {
  return end.kind == Kind::kExit && !IsAny(cause, {Kind::kExit, Kind::kRestart}) &&
         std::abs(end.born - cause.span.begin) <= kSlack &&
         std::abs(end.span.begin - cause.span.end) <= kSlack;
}

bool ExplainsWithinProgram(const Finding& cause, const Finding& effect) {
  // What ran quietly from its start to its end was a service, and its end is the news.

  if (IsEndOfJob(cause, effect)) return !IsMildWork(cause);
  if (IsEndOfJob(effect, cause)) return IsMildWork(effect);
  if (Claim(cause) < Claim(effect)) return false;
  const bool touch = cause.span.Widened(kSlack).Overlaps(effect.span);
  if (IsAny(cause, {Kind::kOom, Kind::kGc, Kind::kMemory}) && effect.kind == Kind::kMemory)
    return touch;
  if (cause.kind == Kind::kOom || cause.kind == effect.kind) {
    const bool inside =
        cause.span.Widened(kSlack).Within(effect.span).length() * 2 > effect.span.length();
    if (cause.kind == Kind::kOom ? touch && !effect.message.ongoing() : inside && !cause.newcomer)
      return true;
  }
  return Follows(cause, effect) ||
         (IsVague(effect) && touch && effect.span.begin >= cause.span.begin);
}

bool Explains(const Finding& cause, const Finding& effect) {
  if (cause.program == effect.program) return ExplainsWithinProgram(cause, effect);
  if (IsEndOfJob(cause, effect)) return true;
  const auto leads_its_holder = [](const Finding& waiter, const Finding& holder) {
    return !IsFinal(holder) &&
           (IsVague(holder) || IsAny(waiter, {Kind::kLock, Kind::kDeadlock, Kind::kProcessStorm}));
  };
  if (effect.holders.contains(cause.program) && !leads_its_holder(effect, cause))
    return BeginsDuring(cause, effect);
  if (cause.holders.contains(effect.program))
    return leads_its_holder(cause, effect) && Follows(cause, effect);
  if (IsFinal(effect) && effect.kind != cause.kind) return false;
  if (effect.kind == Kind::kMemory && !effect.grew && (cause.grew || cause.kind == Kind::kOom)) {
    return cause.span.Widened(kSlack).Overlaps(effect.span);
  }

  // From here on, only the time ties them.
  const bool heavier = cause.message.weight() >= effect.message.weight();
  if (IsVague(cause))
    return IsVague(effect) && Claim(cause) >= Claim(effect) && LastsAlike(cause, effect);
  if (IsVague(effect) || (effect.kernel && !cause.kernel)) {
    if (IsAny(cause, {Kind::kExit, Kind::kRestart, Kind::kOom}))
      return BeginTogether(cause, effect);
    return LastsAlike(cause, effect) && 2 * cause.message.weight() >= effect.message.weight();
  }
  if (!LastsAlike(cause, effect) || cause.kernel) return false;
  if (IsAny(effect, {Kind::kExit, Kind::kRestart}))
    return IsAny(cause, {Kind::kExit, Kind::kRestart, Kind::kOom}) && heavier &&
           AreKin(cause, effect);
  if (effect.kind == cause.kind &&
      IsAny(effect, {Kind::kDisk, Kind::kPeer, Kind::kQuota, Kind::kStopped, Kind::kOom}))
    return heavier;
  // A peer that was not recorded may be any program that was in trouble for just that time.
  if (effect.kind == Kind::kPeer && effect.holders.empty() && !IsMildWork(cause))
    return LastsAlike(effect, cause);
  if (cause.kind == Kind::kPeer && cause.holders.empty() && !IsMildWork(effect)) return false;
  return Coincide(cause, effect) && cause.message.weight() >= 3 * effect.message.weight();
}

void Absorb(Finding& cause, const Finding& effect) {
  const bool same = cause.program == effect.program;
  const bool told = cause.holders.contains(effect.program) ||
                    (same && (IsVague(effect) || cause.kind == effect.kind)) || effect.kernel ||
                    IsAny(effect, {Kind::kCpuWait}) || IsEndOfJob(cause, effect) ||
                    IsEndOfJob(effect, cause) ||
                    (same && IsAny(cause, {Kind::kOom, Kind::kQuota, Kind::kGc}) && !effect.grew) ||
                    (same && IsWork(effect) && (IsWork(cause) || cause.message.has_holder()));
  if (!told && !cause.mentioned.contains({effect.program, effect.kind}) &&
      cause.effects.size() < kMostEffects) {
    std::string text = effect.headline;
    if (text.starts_with("The ")) text[0] = 't';
    cause.effects.push_back("Meanwhile " + text);
    cause.mentioned.insert({effect.program, effect.kind});
  }
  if (same && cause.kind == effect.kind && BeginTogether(cause, effect)) {
    cause.span.end = std::max(cause.span.end, std::min(effect.span.end, cause.span.end + kSlack));
  }
  if (cause.kind == Kind::kOom && effect.grew && same)
    cause.span.begin = std::min(cause.span.begin, effect.span.begin);
  cause.selected |= effect.selected;
  cause.harm = std::max(cause.harm, effect.harm) + std::min(cause.harm, effect.harm) / 10;
}

}  // namespace

std::vector<Finding> MergeIntoIncidents(std::vector<Finding> findings) {
  std::ranges::stable_sort(findings, std::greater(), Claim);
  for (Finding& finding : findings) finding.harm = finding.message.weight();
  // First within each program, so that only its leading finding speaks for it.
  for (const bool across : {false, true}) {
    for (size_t effect = 0; effect < findings.size();) {
      const auto cause = std::ranges::find_if(findings, [&](const Finding& other) {
        return &other != &findings[effect] &&
               (other.program != findings[effect].program) == across &&
               Explains(other, findings[effect]);
      });
      if (cause == findings.end()) {
        ++effect;
        continue;
      }
      Absorb(*cause, findings[effect]);
      findings.erase(findings.begin() + static_cast<ptrdiff_t>(effect));
    }
    for (Finding& finding : findings) finding.message.set_weight(finding.harm);
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::harm);
  return findings;
}

void FoldRepeats(std::vector<Finding>& findings) {
  constexpr double kLight = 3;
  for (size_t first = 0; first < findings.size(); ++first) {
    const Finding model = findings[first];
    const auto alike = [&](const Finding& other) {
      return (other.kind == model.kind || (IsWork(other) && IsWork(model))) &&
             other.program == model.program &&
             other.message.function() == model.message.function() && 2 * other.harm >= model.harm &&
             (other.newcomer || other.message.cgroup() == model.message.cgroup());
    };
    const auto rest = findings.begin() + static_cast<ptrdiff_t>(first) + 1;
    if (std::count_if(rest, findings.end(), alike) < (model.harm < kLight ? 1 : 2)) continue;
    uint32_t occurrences = model.message.occurrences();
    for (const Finding& other : std::span(rest, findings.end())) {
      if (!alike(other)) continue;
      occurrences += other.message.occurrences();
      if (other.span.begin > findings[first].span.begin) findings[first] = other;
    }
    findings[first].message.set_occurrences(occurrences);
    findings[first].message.set_weight(model.harm);
    findings.erase(std::remove_if(rest, findings.end(), alike), findings.end());
  }
}

}  // namespace profd::explain
