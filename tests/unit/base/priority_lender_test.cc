#include "daemon/base/priority_lender.h"

#include <sched.h>
#include <sys/resource.h>

#include "support/check.h"
#include "support/real_time.h"

namespace profd::test {
namespace {

// An ordinary thread that always wants a CPU, and counts the loans that it gets.
class Borrower {
 public:
  Borrower() { ready_.wait(false); }

  int loans() const { return loans_; }
  pid_t tid() const { return tid_; }

 private:
  void Run(const std::stop_token& stop) {
    const sched_param none{};
    sched_setscheduler(0, SCHED_BATCH, &none);
    setpriority(PRIO_PROCESS, tid_ = gettid(), 7);
    ready_ = true;
    ready_.notify_one();
    for (bool had_one = false; !stop.stop_requested();) {
      // Without the flag, a process that it started would be real-time for good.
      const bool has_one = sched_getscheduler(0) == (SCHED_FIFO | SCHED_RESET_ON_FORK);
      if (!std::exchange(had_one, has_one) && has_one) ++loans_;
    }
  }

  pid_t tid_ = 0;
  std::atomic<bool> ready_ = false;
  std::atomic<int> loans_ = 0;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

long VoluntarySwitches() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

class Lending : public testing::Test {
 protected:
  void SetUp() override {
    if (!RealTimeIsAllowed()) {
      GTEST_SKIP() << "real-time priorities are not allowed here";
    }
  }

  Borrower borrower_;
};

TEST_F(Lending, GoesOnWhileTheThreadIsLateAndLeavesPrioritiesAsTheyWere) {
  {
    PriorityLender lender;
    lender.ExpectAt(MonotonicNow());
    EXPECT_TRUE(Eventually([&] { return borrower_.loans() >= 3; }));
  }
  EXPECT_EQ(sched_getscheduler(borrower_.tid()) & ~SCHED_RESET_ON_FORK, SCHED_BATCH);
  EXPECT_EQ(getpriority(PRIO_PROCESS, borrower_.tid()), 7);
}

TEST_F(Lending, IsNotForAThreadThatIsOnTime) {
  PriorityLender lender;
  Sleep(50 * kMillisecond);
  lender.ExpectAt(MonotonicNow() + kMinute);
  Sleep(50 * kMillisecond);
  EXPECT_EQ(borrower_.loans(), 0);
}

TEST_F(Lending, IsNotForAThreadThatIsLateButRunning) {
  PriorityLender lender;
  Sleep(50 * kMillisecond);  // So that starting the lender cannot put this thread to sleep later.
  const Nanos now = MonotonicNow();
  const long sleeps = VoluntarySwitches();
  lender.ExpectAt(now);
  while (MonotonicNow() < now + 50 * kMillisecond) continue;
  lender.ExpectAt(now + kMinute);
  if (VoluntarySwitches() != sleeps) GTEST_SKIP() << "the thread had to wait for something";
  EXPECT_EQ(borrower_.loans(), 0);
}

TEST_F(Lending, GrowsRareInALongStall) {
  PriorityLender lender;
  const Nanos began = MonotonicNow();
  lender.ExpectAt(began - 2 * kSecond);
  ASSERT_TRUE(Eventually([&] { return borrower_.loans() > 0; }));
  Sleep(100 * kMillisecond);
  const int loans = borrower_.loans();
  EXPECT_LE(loans, 2 + (MonotonicNow() - began) / (250 * kMillisecond));
}

}  // namespace
}  // namespace profd::test
