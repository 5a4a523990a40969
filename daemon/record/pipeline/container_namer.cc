#include "daemon/record/pipeline/container_namer.h"

#include <algorithm>

#include "daemon/record/containers/container_lookup.h"

namespace profd {
namespace {

constexpr LanePool::Limits kNamerLimits{
    .threads = 6, .queued_per_lane = ContainerNamer::kBurst, .queued = 4 * ContainerNamer::kBurst};
constexpr Nanos kShortestRetry = 200 * kMillisecond;
constexpr Nanos kLongestRetry = kMinute;
constexpr Nanos kMemory = 5 * kMinute;  // Longer than a segment, each of which asks anew.

}  // namespace

ContainerNamer::ContainerNamer(SystemRoots roots, std::shared_ptr<CpuBudget> budget)
    : roots_(std::move(roots)),
      budget_(std::move(budget)),
      readers_("profd-names", kNamerLimits, budget_) {}

void ContainerNamer::Advance(Nanos now, RollingBuffer& buffer) {
  now_ = now;
  readers_.MergeUntil(kNever);
  buffer.NameContainers([this](const std::string& cgroup) { return Ask(cgroup); });
  if (now < next_tick_) return;
  next_tick_ = now + kSecond;
  readers_.Tick();
  quota_.ForgetRepaid(now);
  erase_if(entries_, [&](const auto& entry) { return now - entry.second.wanted > kMemory; });
}

ContainerAnswer ContainerNamer::Ask(const std::string& cgroup) {
  auto found = entries_.find(cgroup);
  const bool is_new = found == entries_.end();
  if (is_new || (!found->second.container.named() && found->second.retry_at <= now_)) {
    const uint32_t user = UserOfSlice(cgroup);
    // Users choose how large their own files are, and so pay for them.
    if ((user == 0 || budget_->Allows(user, Allowance::kSideFiles)) &&
        quota_.Admit(user, is_new, now_)) {
      found = entries_.try_emplace(cgroup).first;
      LookUp(cgroup, user, found->second);
    } else if (is_new) {
      return {};
    }
  }
  Entry& entry = found->second;
  entry.wanted = now_;
  if (entry.container.named()) return {&entry.container};
  return {.imminent = entry.backoff == 0};
}

void ContainerNamer::LookUp(const std::string& cgroup, uint32_t user, Entry& entry) {
  const auto read = [this, roots = roots_, budget = budget_, cgroup, user]() -> ProcReaders::Merge {
    // Those before it in the queue may have used up the allowance.
    const bool allowed = user == 0 || budget->Allows(user, Allowance::kSideFiles);
    const Container container = allowed ? LookUpContainer(roots, cgroup) : Container();
    if (user != 0) budget->Charge(user, Allowance::kSideFiles, TakeThreadCost());
    return [this, cgroup, container] {
      const auto found = entries_.find(cgroup);
      if (found == entries_.end() || found->second.container.named()) return;
      found->second.container = container;
      PutOff(found->second);
    };
  };
  entry.retry_at = kNever;
  if (!readers_.Submit(0, read, user)) PutOff(entry);
}

void ContainerNamer::PutOff(Entry& entry) const {
  entry.backoff = std::clamp(2 * entry.backoff, kShortestRetry, kLongestRetry);
  entry.retry_at = now_ + entry.backoff;
}

}  // namespace profd
