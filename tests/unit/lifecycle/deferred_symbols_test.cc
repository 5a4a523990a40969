// How the symbol store's tasks follow the CPU limit.
#include "daemon/keep/symbols/symbol_tasks.h"
#include "support/check.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd::test {
namespace {

constexpr uint32_t kOverdrawn = 1000;

class NoWorker final : public Worker {
  Result<std::string> Run(std::string_view, std::span<const int>, std::string_view,
                          const WorkerLimits&) override {
    return Error{Code::kUnavailable, "there is no worker"};
  }
};

class DeferredSymbols : public testing::Test {
 protected:
  DeferredSymbols() {
    budget_.SetLimit(0.01);
    budget_.Charge(kOverdrawn, Allowance::kSymbols, kMinute);
    EXPECT_TRUE(tasks_.Submit(
        lane_, "late",
        [this] {
          AddThreadCost(kHour);
          ++runs_;
        },
        kOverdrawn));
    Sleep(100 * kMillisecond);
    tasks_.Tick();
    EXPECT_EQ(runs_, 0);
    EXPECT_TRUE(tasks_.Pending("late"));
  }
  ~DeferredSymbols() override { tasks_.Stop(); }

  bool Ends(const std::string& key) {
    return Eventually(
        [&] {
          tasks_.Tick();
          return !tasks_.Pending(key);
        },
        20 * kSecond);
  }

  NoWorker worker_;
  CpuBudget& budget_ = *worker_.budget();
  SymbolTasks tasks_{worker_, Must(Wakeup::Create())};
  const Lane lane_ = DeviceLane(1, 1, false);
  std::atomic<int> runs_ = 0;
};

TEST_F(DeferredSymbols, AreReadOnceThereIsAnAllowanceAgain) {
  budget_.Refill(kDay);
  ASSERT_TRUE(Ends("late"));
  EXPECT_EQ(runs_, 1);
  EXPECT_GE(budget_.total(CostPart::kReading), kHour);
}

TEST_F(DeferredSymbols, AreReadFreeOfChargeForAQuery) {
  tasks_.Await("late", kNever);
  ASSERT_TRUE(Ends("late"));
  EXPECT_EQ(runs_, 1);
  EXPECT_LT(budget_.total(CostPart::kReading), kHour);
}

TEST_F(DeferredSymbols, AreReadBeforeTheStoreCloses) {
  tasks_.Await("", kNever);
  ASSERT_TRUE(Ends("late"));
  EXPECT_EQ(runs_, 1);
}

TEST_F(DeferredSymbols, HoldUpNoOtherUser) {
  ASSERT_TRUE(tasks_.Submit(lane_, "other", [] {}, kOverdrawn + 1));
  EXPECT_TRUE(Ends("other"));
  EXPECT_EQ(runs_, 0);
}

TEST_F(DeferredSymbols, TooManyAreReadAtTheExpenseOfTheirUsersNextFiles) {
  for (int i = 0; i < 300; ++i) {
    ASSERT_TRUE(Eventually(
        [&] { return tasks_.Submit(lane_, "more", [] { AddThreadCost(kSecond); }, kOverdrawn); }));
  }
  EXPECT_TRUE(Eventually([&] { return !budget_.Allows(kOverdrawn, Allowance::kIdentity); }));
}

}  // namespace
}  // namespace profd::test
