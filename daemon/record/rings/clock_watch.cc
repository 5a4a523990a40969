#include "daemon/record/rings/clock_watch.h"

#include <sys/timerfd.h>

#include <cstdlib>
#include <thread>

namespace profd {
namespace {

constexpr Nanos kSlowestReading = 500 * kMicrosecond;
constexpr Nanos kGoodReading = 2 * kMicrosecond;
constexpr int kReadings = 5;
constexpr Nanos kSmallestChange = kMillisecond;

}  // namespace

std::optional<ClockOffsets> ReadClockOffsets() {
  std::optional<ClockOffsets> best;
  Nanos shortest = kSlowestReading;
  for (int i = 0; i < kReadings && shortest > kGoodReading; ++i) {
    const Nanos before = MonotonicNow();
    const Nanos wall = WallNow();
    const Nanos boot = BootNow();
    const Nanos took = MonotonicNow() - before;
    if (took >= shortest) continue;
    shortest = took;
    const Nanos middle = before + took / 2;
    best = {middle, wall - middle, boot - middle};
  }
  return best;
}

std::optional<Hole> ClockChange(const ClockOffsets& before, const ClockOffsets& after) {
  if (const Nanos slept = after.suspended - before.suspended; slept > kSmallestChange) {
    return Hole{HoleCause::kSuspended, after.time, after.time, -1, slept};
  }
  if (const Nanos step = after.wall - before.wall; std::abs(step) > kSmallestChange) {
    return Hole{HoleCause::kClockStep, after.time, after.time, -1, step};
  }
  return std::nullopt;
}

void Clock::Sleep(Nanos duration) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(duration));
}

ClockStepAlarm::ClockStepAlarm() : fd_(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK)) {
  Rearm();
}

void ClockStepAlarm::Rearm() const {
  const itimerspec never{.it_value = {.tv_sec = kNever / kSecond}};
  timerfd_settime(fd(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, nullptr);
}

}  // namespace profd
