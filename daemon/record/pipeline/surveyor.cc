#include "daemon/record/pipeline/surveyor.h"

#include <algorithm>

#include "daemon/record/pipeline/moved_text.h"
#include "daemon/record/process/users.h"

namespace profd {
namespace {

// A process can keep its reader waiting for ever, so the work is spread over lanes and users.
constexpr int kBulkLanes = 2;
constexpr int kUrgentLanes = 3;
enum Lane : uint8_t { kListings, kCgroups, kFirstBulk, kFirstUrgent = kFirstBulk + kBulkLanes };

constexpr Nanos kShortestBackoff = 250 * kMillisecond;
constexpr Nanos kLongestBackoff = 30 * kSecond;
// A survey ends without processes that cannot be read, and without an endless line of new ones.
constexpr Nanos kStallPatience = 5 * kSecond;
constexpr Nanos kFollowUpPatience = kSecond;

// With their users, which would take the recording thread too long to look up.
std::vector<std::pair<int32_t, uint32_t>> ListProcessesAndUsers(const SystemRoots& roots) {
  std::vector<std::pair<int32_t, uint32_t>> processes;
  for (const int32_t pid : ListProcesses(roots)) {
    processes.emplace_back(pid, AccountOf(pid, roots.proc).value_or(0));
  }
  return processes;
}

struct Reading {
  ScannedProcess scan;
  bool text_deferred = false;
};

// A scan that is only `for_text` is the user's own doing, and is charged to them as a whole.
Reading ScanWithMovedText(const SystemRoots& roots, int32_t pid, bool for_text, CpuBudget& budget,
                          uint32_t user) {
  ScannedProcess scan = ScanProcess(roots, pid);
  if (for_text) budget.Charge(user, Allowance::kSideFiles, TakeThreadCost());
  if (!MayHaveMovedText(scan)) return {std::move(scan)};
  if (!budget.Allows(user, Allowance::kSideFiles)) return {std::move(scan), true};
  budget.Charge(CostPart::kTracking, TakeThreadCost());
  RestoreMovedText(roots, scan);
  budget.Charge(user, Allowance::kSideFiles, TakeThreadCost());
  return {std::move(scan)};
}

}  // namespace

Surveyor::Surveyor(SystemRoots roots, std::string cgroup_mount, HostState& state,
                   std::shared_ptr<CpuBudget> budget)
    : roots_(std::move(roots)),
      cgroup_mount_(std::move(cgroup_mount)),
      state_(state),
      budget_(std::move(budget)),
      readers_("profd-scan", {.queued_per_lane = 1 << 22, .queued = 1 << 22}, budget_),
      describer_(roots_, state.processes, budget_) {}

uint32_t Surveyor::UserOf(int32_t pid) const { return AccountOf(pid, roots_.proc).value_or(0); }

void Surveyor::Advance(Nanos drained) {
  now_ = drained;
  readers_.MergeUntil(drained);
  describer_.Advance(drained);

  for (const int32_t pid : state_.processes.TakeWantedScans()) Scan(pid, true);
  for (const ProcessHandle& handle : std::exchange(state_.wanted_cgroups, {})) ReadCgroupOf(handle);
  if (state_.cgroups.wants_listing()) ListCgroupsAgain();

  if (survey_) FinishSurveyIfDone(drained);
  if (!survey_ && behind()) {
    // It waits for the end of the first loss only, since loss may go on for ever.
    start_after_ = std::min(start_after_, state_.processes.blind_until());
    if (drained >= std::max(finished_ + backoff_, start_after_)) StartSurvey(drained);
  }
  if (drained >= next_tick_) {
    readers_.Tick();
    std::erase_if(denied_, [this](int32_t pid) {
      const Process* process = state_.processes.Find(pid);
      return process == nullptr || process->ended != kNever;
    });
    next_tick_ = drained + (survey_ ? kShortestBackoff : kSecond);
  }
}

void Surveyor::StartSurvey(Nanos now) {
  const bool persistent = surveys_ > 1 && now - finished_ < 2 * backoff_ + kSecond;
  backoff_ = persistent ? std::min(2 * backoff_, kLongestBackoff) : kShortestBackoff;
  survey_ = {.began = now, .progressed = now};
  start_after_ = kNever;
  ++surveys_;
  const bool submitted =
      readers_.Submit(kListings, [this, roots = roots_, mount = cgroup_mount_]() -> Merge {
        const Nanos began = MonotonicNow();
        return [this, began, processes = ListProcessesAndUsers(roots),
                cgroups = mount.empty() ? std::vector<Cgroup>() : ListCgroups(mount),
                layout = ReadKernelLayout(roots)]() mutable {
          state_.cgroups.Merge(began, std::move(cgroups));
          state_.kernel.Merge(began, layout);
          state_.idle = IdleFilter(layout.interrupt_code);
          if (survey_) *survey_ = {survey_->began, true, now_};
          for (const auto& [pid, user] : processes) {
            const Process* known = state_.processes.Find(pid);
            if (known == nullptr || !state_.processes.Trusts(*known)) Scan(pid, false, user);
          }
          // The model's own are read too, since those that are gone must be found out.
          for (const int32_t pid : state_.processes.Untrusted()) Scan(pid, false, 0);
        };
      });
  if (!submitted) survey_->listed = true;
}

void Surveyor::FinishSurveyIfDone(Nanos now) {
  if (!survey_->listed) return;
  const Nanos patience = !surveyed_pids_.empty() ? kStallPatience
                         : !urgent_pids_.empty() ? kFollowUpPatience
                                                 : 0;
  if (now - survey_->progressed < patience) return;
  surveyed_ = survey_->began;
  finished_ = now;
  survey_.reset();
}

void Surveyor::Scan(int32_t pid, bool urgent, std::optional<uint32_t> user) {
  auto& under_way = urgent ? urgent_pids_ : surveyed_pids_;
  if (under_way.contains(pid)) return;
  const uint32_t account = user ? *user : UserOf(pid);
  Process* process = state_.processes.Find(pid);
  const bool for_text =
      process != nullptr && state_.processes.Trusts(*process) && ProcessModel::AwaitsText(*process);
  if (for_text && !budget_->Allows(account, Allowance::kSideFiles)) {
    process->text_replaced = process->scan_requested = 0;
    process->text_at = 0;
    process->text_deferred = true;
    return;
  }
  const bool submitted = readers_.Submit(
      urgent ? kFirstUrgent + pid % kUrgentLanes : kFirstBulk + pid % kBulkLanes,
      [this, roots = roots_, budget = budget_, pid, urgent, for_text, account]() -> Merge {
        return [this, urgent, read = ScanWithMovedText(roots, pid, for_text, *budget, account)] {
          const ScannedProcess& scan = read.scan;
          (urgent ? urgent_pids_ : surveyed_pids_).erase(scan.pid);
          if (survey_ && !urgent) survey_->progressed = now_;
          denied_.erase(scan.pid);
          if (scan.denied) denied_.insert(scan.pid);
          if (!state_.processes.Merge(scan)) Scan(scan.pid, true);
          if (Process* merged = state_.processes.Find(scan.pid)) {
            merged->text_deferred = read.text_deferred;
          }
        };
      },
      account);
  if (submitted) under_way.insert(pid);
}

void Surveyor::ReadCgroupOf(const ProcessHandle& handle) {
  readers_.Submit(
      kCgroups,
      [this, roots = roots_, handle]() -> Merge {
        return [this, key = handle.key, path = ReadCgroupPath(roots, handle.key.pid, handle.tid)] {
          Process* process = state_.processes.Find(key.pid);
          if (process == nullptr || process->key != key) return;
          // If it is gone, its parent's cgroup stands.
          process->cgroup_known = true;
          if (!path.empty() && (!process->cgroup || process->cgroup->path != path)) {
            process->cgroup = CgroupForPath(path);
          }
        };
      },
      UserOf(handle.key.pid));
}

void Surveyor::ListCgroupsAgain() {
  if (listing_cgroups_) return;
  listing_cgroups_ = readers_.Submit(kListings, [this, mount = cgroup_mount_]() -> Merge {
    const Nanos began = MonotonicNow();
    return [this, began, cgroups = mount.empty() ? std::vector<Cgroup>() : ListCgroups(mount)] {
      state_.cgroups.Merge(began, cgroups);
      listing_cgroups_ = false;
    };
  });
}

}  // namespace profd
