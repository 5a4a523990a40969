#pragma once

#include <sched.h>

#include <future>

#include "lib/base/real_time.h"

namespace profd::test {

// Whether threads may have the priorities that PriorityLender needs.
inline bool RealTimeIsAllowed() {
  const sched_param highest{.sched_priority = kRealTimePriority + 1};
  const auto try_it = [&] { return sched_setscheduler(0, SCHED_FIFO, &highest) == 0; };
  return std::async(std::launch::async, try_it).get();
}

}  // namespace profd::test
