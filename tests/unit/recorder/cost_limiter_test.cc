#include "daemon/record/pipeline/cost_limiter.h"

#include <gtest/gtest.h>

namespace profd {
namespace {

constexpr SamplingEffort kFull{999, 32768};

// Runs a host whose samples cost this much at full effort. Returns how often the effort changed.
int Simulate(CostLimiter& limiter, double full_cost, int seconds, double short_stack_share = 0.8) {
  int changes = 0;
  for (; seconds > 0; --seconds) {
    const SamplingEffort effort = limiter.effort();
    limiter.Observe(full_cost * effort.frequency / kFull.frequency *
                    (effort.stack_bytes < kFull.stack_bytes ? short_stack_share : 1));
    changes += limiter.effort() != effort;
  }
  return changes;
}

TEST(CostLimiter, ShortensStacksFirst) {
  CostLimiter limiter(kFull, 1);
  Simulate(limiter, 1.1, 60);
  EXPECT_EQ(limiter.effort(), (SamplingEffort{999, 8192}));
}

TEST(CostLimiter, LowersTheFrequencyAndRecovers) {
  CostLimiter limiter(kFull, 1);
  Simulate(limiter, 10, 6);
  EXPECT_NEAR(limiter.effort().frequency, 100, 25);
  EXPECT_EQ(Simulate(limiter, 10, 100), 0);
  Simulate(limiter, 0.2, 15);
  EXPECT_EQ(limiter.effort(), kFull);
}

TEST(CostLimiter, IgnoresOneBusySecondAndALimitOfZero) {
  CostLimiter limiter(kFull, 1);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(Simulate(limiter, 5, 1) + Simulate(limiter, 0.1, 1), 0);
  CostLimiter unlimited(kFull, 0);
  EXPECT_EQ(Simulate(unlimited, 50, 10), 0);
}

TEST(CostLimiter, KeepsSamplingWhenTrackingAloneIsOverTheLimit) {
  CostLimiter limiter(kFull, 1);
  for (int i = 0; i < 100; ++i) limiter.Observe(3);
  EXPECT_EQ(limiter.effort().frequency, 9);
}

TEST(CostLimiter, TriesLessOftenWhenRecoveringFails) {
  CostLimiter limiter(kFull, 1);
  Simulate(limiter, 1.5, 120, 0.3);
  EXPECT_LE(Simulate(limiter, 1.5, 300, 0.3), 20);
}

TEST(CostLimiter, DegradesBeforeItsThreadIsFullOnAnyNumberOfCpus) {
  for (const size_t cpus : {128, 256, 1024}) {
    CostLimiter limiter(kFull, 1);
    const auto used = [&] {
      return std::min(5e-6 * static_cast<double>(cpus) * limiter.effort().frequency, 1.0);
    };
    for (int second = 0; second < 30; ++second) limiter.Observe(RecordingLoad(used(), cpus, 1));
    EXPECT_LE(used(), 0.5) << cpus;
    EXPECT_GE(used(), 0.25) << cpus;
  }
}

TEST(CostLimiter, LeavesAPartOfTheLimitForReading) {
  EXPECT_GT(RecordingLoad(0.016, 2, 1), 1);
  EXPECT_LT(RecordingLoad(0.014, 2, 1), 1);
}

}  // namespace
}  // namespace profd
