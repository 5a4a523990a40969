#include "daemon/record/process/exec_counter.h"

#include <algorithm>

namespace profd {
namespace {

constexpr Nanos kLongestHold = 500 * kMillisecond;
constexpr size_t kMostOpenParents = 4096;
constexpr size_t kMostProgramsOfParent = 16;
constexpr int kMostGenerations = 4;
constexpr Nanos kBriefLife = kSecond;

}  // namespace

void ExecCounter::Tally::Add(Nanos time, std::string_view program, uint32_t count) {
  first = std::min(first, time);
  total += count;
  const auto known = std::ranges::find(programs, program, &decltype(programs)::value_type::first);
  if (known != programs.end()) {
    known->second += count;
  } else if (programs.size() < kMostProgramsOfParent && !program.empty()) {
    programs.emplace_back(program, count);
  }
}

void ExecCounter::Tally::Absorb(const Tally& other) {
  const uint32_t sum = total + other.total;
  for (const auto& [program, count] : other.programs) Add(other.first, program, count);
  first = std::min(first, other.first);
  total = sum;
}

ExecCounter::Tally& ExecCounter::TallyOf(Tallies& tallies, const Parent& parent) {
  Tally& tally = tallies[parent.get()];
  tally.parent = parent;
  return tally;
}

std::vector<ExecCounter::Tally> ExecCounter::BusiestFirst(Tallies tallies) {
  std::vector<Tally> sorted;
  for (auto& [parent, tally] : tallies) sorted.push_back(std::move(tally));
  std::ranges::sort(sorted, [](const Tally& a, const Tally& b) {
    return a.total != b.total ? a.total > b.total : a.first < b.first;
  });
  return sorted;
}

void ExecCounter::Count(Nanos time, int32_t pid) {
  if (time - open_since_ >= kBucket) CloseBucket();
  if (open_.empty()) open_since_ = time;
  const Process& process = *model_.Find(pid);
  const std::shared_ptr<Process> parent = model_.ParentOf(process);
  if (parent != nullptr && !may_list_(*parent, time))
    return TallyOf(open_, unknown_).Add(time, "", 1);
  if (parent != nullptr) model_.WantDescription(*parent, time, true);
  const bool listed =
      parent != nullptr && (open_.size() < kMostOpenParents || open_.contains(parent.get()));
  TallyOf(open_, listed ? parent : unknown_).Add(time, process.name, 1);
}

// The process that is behind a subshell, a forked worker, or a brief helper such as `sh -c`.
ExecCounter::Parent ExecCounter::StarterOf(Parent process) const {
  for (int i = 0; i < kMostGenerations; ++i) {
    Parent parent = model_.ParentOf(*process);
    if (!parent || !process->traits) break;
    const bool runs_the_same = process->origin == ProcessOrigin::kFork &&
                               parent->traits->script == process->traits->script;
    const bool brief = process->ended != kNever && process->ended - process->born < kBriefLife;
    if (!runs_the_same && !brief) break;
    process = std::move(parent);
  }
  return process;
}

// A parent that was gone before it could be read counts as being in its own parent's cgroup. That
// is no guide if systemd started it, since systemd moves each child out of its init.scope.
ExecCounter::Parent ExecCounter::NearestDescribed(Parent process) const {
  for (int i = 0; i <= kMostGenerations && process; ++i, process = model_.ParentOf(*process)) {
    const Cgroup* cgroup = process->described_cgroup.get();
    if (i > 0 && cgroup != nullptr && cgroup->path.ends_with("/init.scope")) break;
    if (cgroup != nullptr || process->being_described) return process;
  }
  return nullptr;
}

void ExecCounter::CloseBucket() {
  if (open_.empty()) return;
  std::vector<Tally> tallies = BusiestFirst(std::exchange(open_, {}));
  if (tallies.size() > kMostParents) {
    Tallies joined;
    for (size_t i = 0; i < tallies.size(); ++i) {
      const Parent& parent = tallies[i].parent;
      TallyOf(joined, i < kMostParents / 2 ? parent : StarterOf(parent)).Absorb(tallies[i]);
    }
    tallies = BusiestFirst(std::move(joined));
  }
  if (tallies.size() > kMostParents) {
    Tally rest{unknown_};
    for (; tallies.size() >= kMostParents; tallies.pop_back()) rest.Absorb(tallies.back());
    tallies.push_back(std::move(rest));
  }
  closed_.push_back({open_since_, std::move(tallies)});
}

Nanos ExecCounter::Settle(Nanos drained, bool give_up) {
  CloseBucket();
  const auto is_being_read = [this](const Tally& tally) {
    const Parent described = NearestDescribed(tally.parent);
    return described != nullptr && described->being_described;
  };
  for (; !closed_.empty(); closed_.pop_front()) {
    Bucket& bucket = closed_.front();
    if (!give_up && drained - bucket.begin < kLongestHold &&
        std::ranges::any_of(bucket.tallies, is_being_read)) {
      return std::min(bucket.begin, drained);
    }
    Store(bucket);
  }
  return drained;
}

void ExecCounter::Store(Bucket& bucket) {
  const Cgroup unknown_cgroup;
  // One is set aside for each parent.
  size_t spare = kMostPrograms - bucket.tallies.size();
  for (Tally& tally : bucket.tallies) {
    const Parent described = NearestDescribed(tally.parent);
    const Cgroup* cgroup = described != nullptr ? described->described_cgroup.get() : nullptr;
    if (cgroup == nullptr) cgroup = &unknown_cgroup;
    std::ranges::stable_sort(tally.programs, std::greater(),
                             [](auto& each) { return each.second; });
    tally.programs.resize(std::min(tally.programs.size(), spare + 1));
    spare -= std::max<size_t>(tally.programs.size(), 1) - 1;
    for (const auto& [program, count] : tally.programs) {
      store_({tally.first, tally.parent, cgroup, program, count});
      tally.total -= count;
    }
    if (tally.total > 0) store_({tally.first, tally.parent, cgroup, "", tally.total});
  }
}

}  // namespace profd
