#include "worker/sandbox/cpu_budget.h"

#include <gtest/gtest.h>

namespace profd {
namespace {

constexpr double kLimit = 0.02;  // 1% of two CPUs.
constexpr Nanos kJob = 10 * kMillisecond;
constexpr Nanos kPerSecond = 20 * kMillisecond;

class Budget : public testing::Test {
 protected:
  Budget() { budget_.SetLimit(kLimit); }

  // Runs as many jobs as are allowed, and returns their cost.
  Nanos Drain(uint32_t user, Allowance allowance = Allowance::kRules) {
    Nanos spent = 0;
    for (; budget_.Allows(user, allowance); spent += kJob) budget_.Charge(user, allowance, kJob);
    return spent;
  }

  CpuBudget budget_;
};

TEST_F(Budget, AllowsABurstAtFirst) { EXPECT_EQ(Drain(1000), kSecond); }

TEST_F(Budget, HoldsAllPartsTogetherToTheLimit) {
  Drain(1000);
  for (int second = 0; second < 200; ++second) {
    budget_.Charge(CostPart::kSamples, 6 * kMillisecond);
    budget_.Charge(CostPart::kTracking, 3 * kMillisecond);
    budget_.Charge(CostPart::kHistory, kMillisecond);
    budget_.Refill(kSecond);
    Drain(1000);
  }
  const auto [samples, tracking, history, reading] = budget_.Report().recent;
  EXPECT_NEAR(samples + tracking + history + reading, kLimit, kLimit / 50);
  EXPECT_NEAR(reading, kLimit / 2, kLimit / 50);
}

TEST_F(Budget, OneUsersDebtLeavesOthersTheirBurst) {
  budget_.Charge(1000, Allowance::kRules, kHour);
  EXPECT_EQ(Drain(0), kSecond);
  EXPECT_EQ(Drain(1001), kSecond);
}

TEST_F(Budget, ALargeSymbolTableLeavesNewProgramsTheirStacks) {
  budget_.Charge(1000, Allowance::kSymbols, kHour);
  EXPECT_TRUE(budget_.Allows(1000, Allowance::kIdentity));
  EXPECT_TRUE(budget_.Allows(1000, Allowance::kRules));
  EXPECT_EQ(budget_.Report().overdrawn, std::vector<uint32_t>{1000});
}

TEST_F(Budget, GreedyUsersGetEqualShares) {
  Nanos first = -2 * kSecond;
  Nanos second = -kSecond;
  for (int round = 0; round <= 100; ++round) {
    first += Drain(1000) + Drain(1000, Allowance::kSymbols);
    second += Drain(1001);
    budget_.Refill(kSecond);
  }
  EXPECT_NEAR(first, 50 * kPerSecond, 2 * kJob);
  EXPECT_NEAR(second, 50 * kPerSecond, 2 * kJob);
}

TEST_F(Budget, WhatAModestUserLeavesGoesToOthers) {
  Nanos greedy = -kSecond;
  for (int round = 0; round <= 100; ++round) {
    budget_.Charge(0, Allowance::kRules, kPerSecond / 10);
    greedy += Drain(1000);
    budget_.Refill(kSecond);
  }
  EXPECT_NEAR(greedy, 90 * kPerSecond, 2 * kJob);
}

TEST_F(Budget, AStormOfTrackingDoesNotStopReading) {
  Drain(0);
  budget_.Charge(CostPart::kTracking, 10 * kSecond);
  budget_.Refill(10 * kSecond);
  EXPECT_EQ(Drain(0), 3 * kJob);
}

TEST_F(Budget, ALimitOfZeroHoldsNothingBack) {
  Drain(1000);
  budget_.SetLimit(0);
  budget_.Charge(1000, Allowance::kRules, kHour);
  EXPECT_TRUE(budget_.Allows(1000, Allowance::kRules));
}

}  // namespace
}  // namespace profd
