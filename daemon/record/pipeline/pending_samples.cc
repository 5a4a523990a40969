#include "daemon/record/pipeline/pending_samples.h"

#include <algorithm>
#include <map>
#include <utility>

#include "daemon/record/pipeline/later_scan.h"

namespace profd {

void PendingSamples::Add(PendingSample pending) {
  bytes_ += pending.bytes();
  urgent_ |= pending.urgent();
  samples_.push_back(std::move(pending));
  while (bytes_ > most_bytes_) MakeRoom();
}

// Gives up the oldest samples of the file or the JVM that holds up the most, so that one that is
// slow to read does not cost the others their stacks.
void PendingSamples::MakeRoom() {
  const auto awaited = [](const PendingSample& pending) -> const void* {
    if (pending.awaits_java()) return pending.thread->process.get();
    return pending.awaits_binary ? pending.awaits_binary->image.get() : nullptr;
  };
  std::map<const void*, size_t> held;
  for (const PendingSample& pending : samples_) held[awaited(pending)] += pending.bytes();
  const void* heaviest =
      std::ranges::max_element(held, {}, [](const auto& entry) { return entry.second; })->first;
  const size_t goal = bytes_ - kMostBytes / 16;
  for (PendingSample& pending : std::exchange(samples_, {})) {
    if (bytes_ > goal && awaited(pending) == heaviest) {
      Retry(pending, true, true);
      bytes_ -= pending.bytes();
    } else {
      samples_.push_back(std::move(pending));
    }
  }
}

Nanos PendingSamples::Settle(Nanos drained, bool files_arrived, bool give_up) {
  drained_ = drained;
  urgent_ = false;
  Nanos settled = drained;
  for (size_t left = samples_.size(); left > 0; --left) {
    PendingSample pending = std::move(samples_.front());
    samples_.pop_front();
    // Counted from its reading, since after a stall every sample is old.
    pending.deadline = std::min(pending.deadline, drained + kLongestWait);
    if (Retry(pending, files_arrived, give_up || drained >= pending.deadline)) {
      bytes_ -= pending.bytes();
      continue;
    }
    urgent_ |= pending.urgent();
    settled = std::min(settled, pending.wait ? pending.wait->begin : pending.sample.time);
    samples_.push_back(std::move(pending));
  }
  return settled;
}

bool PendingSamples::Retry(PendingSample& pending, bool files_arrived, bool last_chance) {
  const std::shared_ptr<Process> sampled = pending.thread->process;
  if (!pending.cgroup) {
    const bool replaced = model_.Find(sampled->key.pid) != sampled.get();
    if (!sampled->cgroup_known && !replaced && !last_chance) return false;
    pending.cgroup = sampled->cgroup ? sampled->cgroup : unknown_cgroup_;
  }
  if (pending.awaits_scan && !ResolveByScan(pending, model_, drained_, last_chance)) return false;
  if (pending.awaits_java() && !last_chance) return false;
  if (const auto& binary = pending.awaits_binary; binary && !last_chance) {
    if (!files_arrived || binary->state == Binary::State::kRequested) return false;
  }
  return store_(pending, last_chance);
}

}  // namespace profd
