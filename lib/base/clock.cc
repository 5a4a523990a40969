#include "lib/base/clock.h"

namespace profd {

std::optional<Nanos> ReadClock(clockid_t clock) {
  timespec now{};
  if (clock_gettime(clock, &now) != 0) return std::nullopt;
  return now.tv_sec * kSecond + now.tv_nsec;
}

Nanos MonotonicNow() { return ReadClock(CLOCK_MONOTONIC).value_or(0); }
Nanos WallNow() { return ReadClock(CLOCK_REALTIME).value_or(0); }
Nanos BootNow() { return ReadClock(CLOCK_BOOTTIME).value_or(0); }
Nanos ThreadCpuTime() { return ReadClock(CLOCK_THREAD_CPUTIME_ID).value_or(0); }

}  // namespace profd
