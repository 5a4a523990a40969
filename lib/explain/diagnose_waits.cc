// Findings about time off the CPUs.
#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/explain/finding.h"
#include "lib/explain/holders.h"
#include "lib/explain/places.h"
#include "lib/explain/wording.h"
#include "lib/query/key_of_largest.h"

namespace profd::explain {
namespace {

using enum WaitReason;

constexpr double kLeastWaitGrowth = 0.15;  // Threads.
constexpr std::string_view kGil[] = {kGilFrame, "take_gil*"};

const std::string& SiteName(const Evidence& evidence, uint32_t stack) {
  return evidence.names().functions[SiteFunctionOf(evidence, stack)].name;
}

GrownCode PlaceOf(const Evidence& evidence, uint32_t stack) {
  GrownCode code{SiteName(evidence, stack)};
  const std::string caller = CallerOf(evidence, SiteOf(evidence, stack));
  if (!caller.empty() && !IsEntryPoint(caller)) code.callers.push_back(caller);
  return code;
}

// Events, queues and conditions wait in the standard library, and only a Lock has no Python code.
bool IsPythonLock(const Evidence& evidence, uint32_t stack) {
  const Profile& names = evidence.names();
  for (uint32_t node = stack; node != 0; node = names.nodes[node].parent) {
    const uint32_t function = names.nodes[node].function;
    const std::string& name = names.functions[function].name;
    if (name.starts_with("py::")) {
      return evidence.OwnershipOf(function) >= Ownership::kLibrary || Contains(name, "/logging/");
    }
    if (evidence.OwnershipOf(function) > Ownership::kSystem) break;
  }
  return false;
}

Kind KindOf(WaitReason reason) {
  switch (reason) {
    case kCpu:
      return Kind::kCpuWait;
    case kThrottled:
      return Kind::kQuota;
    case kLock:
      return Kind::kLock;
    case kDisk:
      return Kind::kDisk;
    case kMemory:
      return Kind::kMemory;
    case kNetwork:
      return Kind::kPeer;
    case kPipe:
      return Kind::kPipe;
    case kStopped:
      return Kind::kStopped;
    default:
      return Kind::kStall;
  }
}

// "was waiting for the disk in `fsync`, under `Cache::Save`"
std::string Doing(const Evidence& evidence, const Activity& activity) {
  const GrownCode place = PlaceOf(evidence, activity.stack);
  if (activity.running() || activity.reason == kCpu) return "was running" + InCode(place);
  if (activity.reason == kStopped) return "was stopped";
  const std::string call = activity.reason == kDisk ? SystemCallOf(evidence, activity.stack) : "";
  return fmt::format(
      "was waiting {}{}", WaitedFor(activity.reason),
      InCode(call.empty() ? place : GrownCode{.function = call, .callers = {place.function}}));
}

void SetHolder(const Evidence& evidence, const Actor& actor, const Activity* doing,
               Finding& finding) {
  v1::Holder& holder = *finding.message.mutable_holder();
  holder.set_pid(actor.life->pid);
  holder.set_tid(actor.tid);
  holder.set_name(actor.name);
  holder.set_process(actor.life->program->name);
  holder.set_script(actor.life->program->script);
  holder.set_reason(doing != nullptr ? std::string(NameOf(doing->reason)) : "");
  holder.set_function(doing != nullptr ? SiteName(evidence, doing->stack) : "");
  finding.holders.insert(*actor.life->program);
}

std::string Who(const Actor& actor, const ProgramName& known) {
  return fmt::format("{}{}", actor.tid,
                     *actor.life->program == known ? "" : " of " + Label(*actor.life->program));
}

void TellOfHolders(const Comparison& comparison, const std::vector<Link>& chain, Finding& finding) {
  const Evidence& evidence = comparison.evidence();
  const Link& first = chain.front();
  if (finding.kind != Kind::kLock) {
    finding.cause = fmt::format("The other end was {} (pid {}), which",
                                Label(*first.actor->life->program), first.actor->life->pid);
  } else if (first.holders > 1) {
    finding.cause = fmt::format("{} threads held it in turn, such as {}, which", first.holders,
                                Who(*first.actor, finding.program));
  } else {
    finding.cause = fmt::format("Thread {} held it, and", Who(*first.actor, finding.program));
  }
  for (const Link& link : chain) {
    if (&link != &first)
      finding.cause +=
          fmt::format(" That was held up by thread {}, which", Who(*link.actor, finding.program));
    finding.cause +=
        " " + (link.doing != nullptr ? Doing(evidence, *link.doing) : "was not recorded") + ".";
    SetHolder(evidence, *link.actor, link.doing, finding);
  }
  finding.message.set_command(
      ThreadsCommand(comparison, first.moment, CommOption(finding.program)));
}

void TellOfDeadlock(const Comparison& comparison, const Deadlock& deadlock, Finding& finding) {
  constexpr size_t kMostTold = 3;
  constexpr double kLeastWeight = 20;
  const Evidence& evidence = comparison.evidence();
  const Activity& first = *deadlock.cycle.front();
  finding.kind = Kind::kDeadlock;
  finding.side_effect = false;
  SetProcess(finding, *first.actor->life);
  finding.cause = "";
  for (const Activity* wait :
       std::span(deadlock.cycle).first(std::min(deadlock.cycle.size(), kMostTold))) {
    finding.cause +=
        fmt::format("{}Thread {} waited {} in {}, held by {}.", finding.cause.empty() ? "" : " ",
                    Who(*wait->actor, finding.program), WaitedFor(wait->reason),
                    Code(SiteName(evidence, wait->stack)), wait->holder->tid);
  }
  Nanos since = first.since;
  for (const Activity* wait : deadlock.cycle) {
    since = std::min(since, wait->since);
    finding.holders.insert(*wait->program());
  }
  if (comparison.symptom().standing) finding.span.begin = since;
  finding.headline = fmt::format("{} was in a deadlock of {}.", Label(finding.program),
                                 Counted(deadlock.cycle.size(), "thread"));
  finding.message.set_function(SiteName(evidence, first.stack));
  finding.message.set_weight(finding.message.weight() + kLeastWeight);
  SetHolder(evidence, *first.holder, deadlock.cycle[1 % deadlock.cycle.size()], finding);
  finding.message.set_command(
      ThreadsCommand(comparison, deadlock.moment, CommOption(finding.program)));
}

// The cgroup that moved the most, if its readings show it.
std::string TellOfTransfers(const Comparison& comparison) {
  std::map<std::string, double> bytes;
  for (const auto& [span, cgroup, container, signs] : comparison.evidence().cgroups()) {
    const double rate = std::max(signs.read_rate, 0.0) + std::max(signs.write_rate, 0.0);
    bytes[cgroup] += rate * span.Within(comparison.focus()).seconds();
  }
  if (bytes.empty()) return "";
  // An ancestor counts what its descendants do.
  std::string busiest = KeyOfLargest(bytes);
  const double most = bytes[busiest];
  for (const auto& [cgroup, its] : bytes) {
    if (cgroup.starts_with(busiest + "/") && its > most / 2) busiest = cgroup;
  }
  const auto rate = static_cast<uint64_t>(bytes[busiest] / comparison.focus().seconds());
  if (rate < kMiB) return "";
  return fmt::format(" Cgroup {} read and wrote the most, {} a second.", Printable(busiest),
                     FormatSize(rate));
}

void TellOfQuota(const Comparison& comparison, Finding& finding) {
  const Selector runs = RunningWork(comparison);
  const Shift cores = comparison.Total(runs);
  const GrownCode code = comparison.FindGrownCode(runs);
  const bool grew = code.shift.growth() >= cores.now / 4 && code.shift.now > 1.5 * code.shift.usual;
  finding.cause = fmt::format(
      "Its cgroup {} was throttled at its CPU quota. It used {} cores, against {} before{}.",
      finding.message.cgroup(), Amount(cores.now), Amount(cores.usual),
      grew ? ", with new work" + InCode(code) : "");
  // A thread is throttled wherever the kernel next accounts for its time, which says little.
  std::map<std::string, double> busy;
  comparison.evidence().ForEach(comparison.focus(), [&](const Activity& one, double threads) {
    if (runs(one)) busy[SiteName(comparison.evidence(), one.stack)] += threads;
  });
  if (grew || !busy.empty())
    finding.message.set_function(grew ? code.function : KeyOfLargest(busy));
}

void TellOfCause(const Comparison& comparison, const Selector& waits, uint32_t stack,
                 Finding& finding) {
  const Evidence& evidence = comparison.evidence();
  const ProgramName* program = evidence.Find(finding.program);
  const std::string call = SystemCallOf(evidence, stack);
  if (const std::vector<Link> chain = FollowHolders(comparison, waits); !chain.empty()) {
    return TellOfHolders(comparison, chain, finding);
  }
  switch (finding.kind) {
    case Kind::kLock:
      finding.cause = "Its holder was not recorded.";
      break;
    case Kind::kPeer:
    case Kind::kPipe:
      finding.cause = "The other end was not recorded.";
      break;
    case Kind::kDisk:
      finding.cause =
          (call.empty() ? "" : "The call was " + Code(call) + ".") + TellOfTransfers(comparison);
      break;
    case Kind::kQuota:
      return TellOfQuota(comparison, finding);
    case Kind::kMemory:
      finding.cause = comparison.Within(waits, kReclaimFunctions).now > finding.message.level() / 3
                          ? "The kernel had to reclaim memory first."
                          : "They were in page faults, or changing their mappings.";
      break;
    case Kind::kCpuWait: {
      const auto others = comparison.By(
          [&](const Activity& one) { return one.running() && one.program() != program; },
          &Activity::program);
      const auto most =
          std::ranges::max_element(others, {}, [](const auto& entry) { return entry.second.now; });
      if (most == others.end() || most->second.now < kLeastWaitGrowth) break;
      finding.cause =
          fmt::format("The busiest other program was {}, with {} cores against {} before.",
                      Label(*most->first), Amount(most->second.now), Amount(most->second.usual));
      break;
    }
    default:
      break;
  }
}

// False unless several have hung throughout. One thread may be a standby, and waits that come and
// go are the usual contention.
bool DateHungWaits(const Comparison& comparison, const Selector& waits, Finding& finding) {
  constexpr double kLeastHung = 1.5;
  double hung = 0;
  finding.span.begin = comparison.focus().begin;
  comparison.evidence().ForEach(comparison.focus(), [&](const Activity& one, double threads) {
    if (!waits(one) || one.holder == nullptr || one.since > comparison.focus().begin + kSecond)
      return;
    hung += threads;
    finding.span.begin = std::min(finding.span.begin, one.since);
  });
  finding.message.set_weight(3 * hung);
  return hung >= kLeastHung;
}

// A pool that has nothing to do waits where it always did, and a new thread may never have had
// work.
bool IsStuckAtNewPlace(const Comparison& comparison, const Selector& waits, Shift shift,
                       Kind kind) {
  constexpr double kLeastActiveShare = 0.4;
  if (shift.usual > shift.now / 4) return false;
  const auto actors = comparison.By(waits, &Activity::actor);
  // A server may start a thread for each request.
  const bool whole_program = kind != Kind::kStall;
  const Span baseline = comparison.baseline();
  std::set<Nanos> active_seconds;
  comparison.evidence().ForEach(baseline, [&](const Activity& one, double /*threads*/) {
    const Nanos time = one.running() ? one.span.begin : one.since;
    if (baseline.Holds(time) && comparison.IsAbout(one) &&
        (whole_program || actors.contains(one.actor))) {
      active_seconds.insert(time / kSecond);
    }
  });
  return static_cast<double>(active_seconds.size()) >= kLeastActiveShare * baseline.seconds();
}

}  // namespace

std::optional<Finding> DiagnoseWaits(const Comparison& comparison) {
  const Evidence& evidence = comparison.evidence();
  const Symptom& symptom = comparison.symptom();
  const SeriesKey& key = symptom.key;
  if (YieldsByDesign(key.program) && !symptom.IsTrouble()) return std::nullopt;
  const ProgramName* program = evidence.Find(key.program);
  const auto alike = [&](const Activity& one) {
    return comparison.IsAbout(one) && one.reason == key.reason && !one.newborn &&
           one.awaits_work == (key.signal == Signal::kIdleWait) &&
           (one.long_wait || key.signal != Signal::kLongWait);
  };
  const auto sites = comparison.By(
      alike, [&](const Activity& one) { return SiteFunctionOf(evidence, one.stack); });
  if (sites.empty()) return std::nullopt;
  // The summary may have been made before the names were read.
  const auto named = std::ranges::find_if(sites, [&](const auto& site) {
    return evidence.names().functions[site.first].name == key.detail;
  });
  const uint32_t site = named != sites.end() ? named->first : MostGrown(sites)->first;
  const auto at_site = [&](const Activity& one) {
    return alike(one) && SiteFunctionOf(evidence, one.stack) == site;
  };
  const Selector waits = key.detail.empty() ? Selector(alike) : at_site;
  const Shift threads = comparison.Total(waits);
  if (threads.growth() < std::max(kLeastWaitGrowth, threads.usual / 3)) return std::nullopt;

  // A job that has only just begun has no usual speed to fall short of.
  const Selector runs = RunningWork(comparison);
  if (key.reason == kCpu && comparison.Total(runs).usual == 0) return std::nullopt;
  const uint32_t stack = MostGrown(comparison.By(at_site, &Activity::stack))->first;
  const WaitReason reason =
      key.reason == kCondition && IsPythonLock(evidence, stack) ? kLock : key.reason;
  Finding finding = FindingAbout(comparison, KindOf(reason), waits);
  if (key.signal == Signal::kIdleWait) {
    if (evidence.OwnershipOf(site) < Ownership::kNameless ||
        !IsStuckAtNewPlace(comparison, waits, threads, finding.kind)) {
      return std::nullopt;
    }
    // A server that waits for its clients has nothing to do. Only a Unix socket may be either end.
    if (reason == kNetwork && FollowHolders(comparison, waits).empty()) return std::nullopt;
    Symptom certain = symptom;
    certain.key.signal = Signal::kWait;
    if (finding.kind == Kind::kLock) finding.message.set_weight(certain.Weight());
  }
  SetAmounts(finding, "threads", threads.now, threads.usual);
  const bool gil = FunctionMatcher(evidence, kGil).In(stack);
  finding.side_effect =
      reason == kLock && (gil || evidence.OwnershipOf(site) <= Ownership::kSystem);
  const GrownCode place = PlaceOf(evidence, stack);
  std::string what = "stood stopped by a signal, a debugger or a freezer";
  if (reason != kStopped) {
    // Where waits only grew longer, the figures are of the long ones.
    const bool longer = key.signal == Signal::kLongWait;
    what =
        fmt::format("waited{} {}{}", longer ? " long" : "", gil ? "for the GIL" : WaitedFor(reason),
                    reason == kCpu || reason == kThrottled ? "" : InCode(place));
    if (evidence.OwnershipOf(site) >= Ownership::kNameless)
      finding.message.set_function(place.function);
  }
  finding.headline = fmt::format("{} of {} {}, {}.", Threads(threads.now), Label(*program), what,
                                 UpFrom(threads.usual));
  finding.message.set_command(TopCommand(
      comparison,
      fmt::format("--reason {} {}{}", NameOf(key.reason),
                  key.signal == Signal::kIdleWait ? "--idle " : "", CommOption(*program))));

  if (const Deadlock deadlock = FindDeadlock(comparison, waits); !deadlock.cycle.empty()) {
    TellOfDeadlock(comparison, deadlock, finding);
    return finding;
  }
  if (symptom.standing) {
    if (reason != kLock || !DateHungWaits(comparison, waits, finding)) return std::nullopt;
    finding.headline =
        fmt::format("{} of {} {}, without a break.", Threads(threads.now), Label(*program), what);
  }
  TellOfCause(comparison, waits, stack, finding);
  return finding;
}

}  // namespace profd::explain
