#include "daemon/record/pipeline/wait_habits.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

namespace profd {
namespace {

// A thread that runs for less than this part of the time only wakes to look for work.
constexpr Nanos kQuietShare = 50;
// Passes see only some waits, so a busy thread may well be seen in one place twice running.
constexpr uint8_t kCalmWaitsAfterWork = 3;

}  // namespace

bool WaitHabits::IsResting(const RawWait& wait, uint32_t place) {
  // Any thread is delayed on its way to a CPU now and then.
  if (wait.kind.reason == WaitReason::kCpu || wait.kind.reason == WaitReason::kThrottled) {
    return false;
  }
  const Nanos ran = wait.cpu_time - std::exchange(cpu_time_, wait.cpu_time);
  const Nanos before = std::exchange(time_, wait.sample.time);
  const bool quiet = before == 0 || ran * kQuietShare <= time_ - before;

  const auto known = std::ranges::find(places_, place);
  const bool stayed = known == places_.begin();
  const bool came_back = known != places_.end() && (!stayed || wait.awaits_peer);
  const auto dropped = std::min(known, places_.end() - 1);
  std::rotate(places_.begin(), dropped, dropped + 1);
  places_.front() = place;
  if (came_back || !quiet) {
    doubts_ = kCalmWaitsAfterWork;
  } else if (doubts_ > 0) {
    --doubts_;
  }
  return wait.kind.awaits_work && doubts_ == 0;
}

void WaitHabits::Doubt() { doubts_ = kCalmWaitsAfterWork + 1; }

uint32_t PlaceOf(const RawWait& wait) {
  size_t hash = static_cast<size_t>(wait.kind.reason);
  boost::hash_combine(hash, wait.user_address);
  boost::hash_combine(hash, wait.stack_pointer);
  return static_cast<uint32_t>(hash) | 1;
}

}  // namespace profd
