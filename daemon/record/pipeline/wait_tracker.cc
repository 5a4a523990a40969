#include "daemon/record/pipeline/wait_tracker.h"

#include <algorithm>

namespace profd {
namespace {

// A thread's habits are kept for this long after its last wait.
constexpr Nanos kRemembered = 10 * kSecond;
constexpr Nanos kMostCpuToStart = 200 * kMillisecond;
constexpr Nanos kStuckAfter = kSecond;
// Another look is taken when the wait has doubled its age, within these bounds.
constexpr Nanos kSoonestRetake = 500 * kMillisecond;
constexpr Nanos kLatestRetake = kMinute;

bool CanBeStuck(const WaitKind& kind) {
  return (kind.reason == WaitReason::kLock || kind.reason == WaitReason::kDisk) &&
         !kind.awaits_work;
}

}  // namespace

void WaitTracker::Begin(Nanos time) {
  pass_ = time;
  undelivered_.clear();  // Only a pass that failed leaves part of a record.
  delivered_ = 0;
}

void WaitTracker::DeliverRecords(Nanos until) {
  RawWait raw;
  while (const size_t size = ParseWait(std::string_view(undelivered_).substr(delivered_), raw)) {
    if (!raw.unchanged && raw.sample.time > until) return;
    delivered_ += size;
    if (!raw.unchanged) {
      Take(raw);
    } else if (Entry& entry = threads_[raw.sample.tid]; entry.wait) {
      entry.seen = pass_;
    } else {
      retakes_.push_back(raw.sample.tid);
    }
  }
  undelivered_.erase(0, std::exchange(delivered_, 0));
}

void WaitTracker::Take(const RawWait& raw) {
  Entry& entry = threads_[raw.sample.tid];
  if (entry.seen == pass_) return;
  auto wait = std::make_shared<LiveWait>(LiveWait{raw.sample.tid, raw.kind, pass_, kNever, pass_});
  wait->holder = HolderOf(raw);
  if (entry.wait && entry.switches == raw.switches && entry.wait->kind.reason == raw.kind.reason) {
    wait->since = entry.wait->since;
    wait->kind.resting = entry.wait->kind.resting && raw.kind.awaits_work;
  } else {
    if (!entry.habits.has_waited() && HasWork(raw)) entry.habits.Doubt();
    wait->kind.resting = entry.habits.IsResting(raw, PlaceOf(raw));
    ++waits_total_;
  }
  const Nanos stuck_since = CanBeStuck(raw.kind) ? std::min(entry.stuck_since, pass_) : kNever;
  Close(entry);
  entry.wait = wait;
  entry.seen = pass_;
  entry.stuck_since = stuck_since;
  entry.retake_at = pass_ + std::clamp(pass_ - wait->since, kSoonestRetake, kLatestRetake);
  entry.switches = raw.switches;

  RawSample sample = raw.sample;
  if (!cgroup_ids_) sample.cgroup_id = 0;
  attribute_(sample, std::move(wait));
}

// Of a thread that no recent pass saw waiting. Programs start their pools with themselves, so a
// later one has been running or was started for some job.
bool WaitTracker::HasWork(const RawWait& raw) {
  if (!has_passed_) return false;
  const auto* thread = model_.ThreadFor(raw.sample.pid, raw.sample.tid, raw.sample.time);
  const Nanos born = thread != nullptr ? (*thread)->process->born : 0;
  return raw.cpu_time > kMostCpuToStart || (born != 0 && raw.sample.time - born > kIdleAfter);
}

std::shared_ptr<const Thread> WaitTracker::HolderOf(const RawWait& raw) {
  if (raw.holder_tid <= 0) return nullptr;
  const auto* known = model_.ThreadFor(raw.holder_pid, raw.holder_tid, raw.sample.time);
  return known != nullptr ? *known : ProcessModel::Nameless(raw.holder_pid, raw.holder_tid);
}

void WaitTracker::Store(const std::shared_ptr<LiveWait>& wait, std::span<const LiveFrame> frames) {
  if (!latest_stack_ || !latest_stack_->Equals(frames)) {
    latest_stack_ = std::make_shared<HeldStack>(frames);
  }
  wait->stack = latest_stack_;
  buffer_.BeginWait(wait);
}

void WaitTracker::Close(Entry& entry) {
  entry.stuck_since = kNever;
  const std::shared_ptr<LiveWait> wait = std::exchange(entry.wait, nullptr);
  if (!wait) return;
  wait->end = pass_;
  if (wait->stack) buffer_.EndWait(*wait);
}

std::vector<int32_t> WaitTracker::End() {
  buffer_.AddPass(pass_);
  has_passed_ = true;
  stuck_ = {};
  waiting_ = 0;
  erase_if(threads_, [&](auto& thread) {
    Entry& entry = thread.second;
    if (entry.seen != pass_) {
      Close(entry);
      return pass_ - entry.seen > kRemembered;
    }
    ++waiting_;
    if (pass_ - entry.stuck_since >= kStuckAfter) {
      ++stuck_.by_cgroup[entry.wait->cgroup ? entry.wait->cgroup->path : ""];
    }
    // Only then is the wait itself read, which is in no cache.
    if (pass_ >= entry.retake_at && entry.wait->stack) {
      entry.retake_at = kNever;
      if (entry.wait->may_improve) retakes_.push_back(thread.first);
    }
    return false;
  });
  return std::exchange(retakes_, {});
}

void WaitTracker::EndAll(Nanos time) {
  pass_ = time;
  for (auto& [tid, entry] : threads_) Close(entry);
  threads_ = {};
  has_passed_ = false;
  stuck_ = {};
  waiting_ = 0;
}

}  // namespace profd
