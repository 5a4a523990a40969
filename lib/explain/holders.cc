#include "lib/explain/holders.h"

#include <numeric>

#include "lib/explain/places.h"
#include "lib/query/deadlocks.h"
#include "lib/query/key_of_largest.h"

namespace profd::explain {
namespace {

constexpr size_t kLongestChain = 4;
constexpr double kLeastHeldShare = 0.3;
// A pass does not see all threads at one instant, and a JVM's thread wakes now and then to try
// again.
constexpr Nanos kShortestDeadlock = 2 * kSecond;
constexpr double kShareOfDeadlock = 0.8;

using Activities = std::vector<const Activity*>;

// When a holder held up how many.
class Holdups {
 public:
  void Add(Span span) {
    changes_[span.begin] += 1;
    changes_[span.end] -= 1;
  }

  // Call it after the last Add.
  void Finish() {
    double waiters = 0;
    for (auto& [time, change] : changes_) change = waiters += change;
  }

  // The waiters' seconds.
  double During(Span span) const {
    double seconds = 0;
    auto next = changes_.upper_bound(span.begin);
    if (next == changes_.begin()) ++next;
    for (; next != changes_.end() && std::prev(next)->first < span.end; ++next) {
      seconds +=
          std::prev(next)->second * span.Within({std::prev(next)->first, next->first}).seconds();
    }
    return seconds;
  }

 private:
  std::map<Nanos, double> changes_;
};

// `threads` shows the last pass before a moment, which must be one of the wait's own.
Nanos MomentOf(const Activity& wait, Span focus) {
  const Span span = wait.span.Within(focus);
  return span.length() > 2 * kPassReach ? std::midpoint(span.begin, span.end)
                                        : span.end - kMillisecond;
}

// By pid, and by tid or 0 for a whole process.
using HolderId = std::pair<int32_t, int32_t>;

// What the holders of these waits mostly did meanwhile. Gives its activities in `waits`.
std::optional<Link> NextLink(const Comparison& comparison, Activities& waits) {
  const Evidence& evidence = comparison.evidence();
  std::map<HolderId, Holdups> holdups;
  const Activity* longest = nullptr;
  double all = 0;
  double held = 0;
  for (const Activity* wait : waits) {
    const Span span = wait->span.Within(comparison.focus());
    all += span.seconds();
    if (wait->holder == nullptr) continue;
    held += span.seconds();
    holdups[{wait->holder->life->pid, wait->holder_is_process ? 0 : wait->holder->tid}].Add(span);
    if (longest == nullptr || wait->span.length() > longest->span.length()) longest = wait;
  }
  if (longest == nullptr || held < kLeastHeldShare * all) return std::nullopt;
  for (auto& [holder, its] : holdups) its.Finish();

  const auto holdups_of = [&](const Activity& one) -> const Holdups* {
    auto found = holdups.find({one.actor->life->pid, one.actor->tid});
    if (found == holdups.end()) found = holdups.find({one.actor->life->pid, 0});
    return found == holdups.end() ? nullptr : &found->second;
  };
  const auto place_of = [&](const Activity& one) {
    return std::pair(
        one.reason == WaitReason::kCpu ? WaitReason::kRunning : one.reason,
        one.running() || one.reason == WaitReason::kCpu ? 0 : SiteFunctionOf(evidence, one.stack));
  };
  const auto shifts =
      comparison.By([&](const Activity& one) { return holdups_of(one) != nullptr; }, place_of);
  std::map<std::pair<WaitReason, uint32_t>, double> places;
  std::vector<std::pair<const Activity*, double>> meanwhile;
  evidence.ForEach(comparison.focus(), [&](const Activity& one, double /*threads*/) {
    const Holdups* its = holdups_of(one);
    double seconds = its != nullptr ? its->During(one.span) : 0;
    if (seconds <= 0) return;
    // Of a whole process, the threads that do as they always did hold up no one.
    if (longest->holder_is_process) {
      const Shift& shift = shifts.at(place_of(one));
      seconds *= std::max(shift.growth() / shift.now, 0.01) * (one.idle          ? 0.01
                                                               : one.awaits_work ? 0.3
                                                                                 : 1);
    }
    places[place_of(one)] += seconds;
    meanwhile.emplace_back(&one, seconds);
  });

  Link link{longest->holder, holdups.size(), nullptr, MomentOf(*longest, comparison.focus())};
  waits.clear();
  if (places.empty()) return link;
  const auto place = KeyOfLargest(places);
  std::erase_if(meanwhile, [&](const auto& entry) { return place_of(*entry.first) != place; });
  std::map<uint32_t, double> sites;
  for (const auto& [one, seconds] : meanwhile)
    sites[SiteFunctionOf(evidence, one->stack)] += seconds;
  const uint32_t site = KeyOfLargest(sites);
  double most = 0;
  for (const auto& [one, seconds] : meanwhile) {
    waits.push_back(one);
    if (SiteFunctionOf(evidence, one->stack) != site || seconds <= most) continue;
    most = seconds;
    link.doing = one;
  }
  link.actor = link.doing->actor;
  if (!link.doing->running() && !link.doing->span.Holds(link.moment))
    link.moment = MomentOf(*link.doing, comparison.focus());
  return link;
}

Activities InFocus(const Comparison& comparison, const Selector& selects) {
  Activities found;
  comparison.evidence().ForEach(comparison.focus(), [&](const Activity& one, double /*threads*/) {
    if (selects(one)) found.push_back(&one);
  });
  return found;
}

}  // namespace

std::vector<Link> FollowHolders(const Comparison& comparison, const Selector& waits) {
  Activities current = InFocus(comparison, waits);
  std::vector<Link> chain;
  std::set<const Actor*> seen;
  while (chain.size() < kLongestChain) {
    const std::optional<Link> link = NextLink(comparison, current);
    if (!link || !seen.insert(link->actor).second) break;
    chain.push_back(*link);
    // A peer that listens to the waiter is not held up by it.
    if (link->doing == nullptr ||
        (link->doing->awaits_work && link->doing->reason != WaitReason::kChild))
      break;
  }
  return chain;
}

Deadlock FindDeadlock(const Comparison& comparison, const Selector& waits) {
  const Nanos end = comparison.focus().end - kSecond / 2;
  const Span span{end - kShortestDeadlock, end};
  Deadlock deadlock{.moment = end};
  std::map<int32_t, const Activity*> stuck;
  std::map<int32_t, std::set<int32_t>> threads_of;
  std::map<std::pair<int32_t, int32_t>, double> shares;  // By waiter and holder.
  comparison.evidence().ForEach(span, [&](const Activity& one, double share) {
    threads_of[one.actor->life->pid].insert(one.actor->tid);
    if (one.holder == nullptr || (one.awaits_work && one.reason != WaitReason::kChild)) return;
    if ((shares[{one.actor->tid, one.holder->tid}] += share) >= kShareOfDeadlock)
      stuck[one.actor->tid] = &one;
  });
  std::map<int32_t, int32_t> holders;
  for (const auto& [tid, wait] : stuck) {
    // Another thread of a process may yet release what the process holds.
    if (wait->holder_is_process && threads_of[wait->holder->life->pid].size() != 1) continue;
    holders[tid] = wait->holder->tid;
  }
  std::set<int32_t> reached;
  for (const auto& [start, wait] : stuck) {
    if (!waits(*wait)) continue;
    for (int32_t tid = start; holders.contains(tid) && reached.insert(tid).second;)
      tid = holders[tid];
  }
  for (const std::vector<int32_t>& cycle : FindCycles(holders)) {
    if (!reached.contains(cycle.front())) continue;
    for (const int32_t tid : cycle) deadlock.cycle.push_back(stuck[tid]);
    break;
  }
  return deadlock;
}

}  // namespace profd::explain
