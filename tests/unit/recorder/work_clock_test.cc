#include "daemon/record/pipeline/work_clock.h"

#include <gtest/gtest.h>

namespace profd {
namespace {

Nanos& Now() {
  static Nanos now = 0;
  return now;
}

TEST(WorkClock, LeavesSleepOutOfTrackingsShare) {
  WorkClock clock([] { return Now(); });
  for (const auto& [work, time] : {std::pair(WorkClock::kSamples, 10),
                                   {WorkClock::kTracking, 20},
                                   {WorkClock::kNeither, 1000},
                                   {WorkClock::kTracking, 10}}) {
    clock.SwitchTo(work);
    Now() += time;
  }
  EXPECT_DOUBLE_EQ(clock.TakeTrackingShare(), 0.75);
  EXPECT_EQ(clock.TakeTrackingShare(), 0);
}

}  // namespace
}  // namespace profd
