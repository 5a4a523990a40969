#include "base/clock.h"

#include <ctime>

namespace profd {
namespace {

Nanos Read(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

}  // namespace

Nanos MonotonicNow() { return Read(CLOCK_MONOTONIC); }
Nanos WallNow() { return Read(CLOCK_REALTIME); }
Nanos BootNow() { return Read(CLOCK_BOOTTIME); }
Nanos ThreadCpuTime() { return Read(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace profd
