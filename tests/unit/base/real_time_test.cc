#include "lib/base/real_time.h"

#include <sched.h>

#include <future>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"

namespace profd::test {
namespace {

// Negative for a real-time priority, its own or one that it has inherited.
int EffectivePriority() {
  const std::string stat = Must(ReadFile("/proc/thread-self/stat"));
  return std::stoi(std::string(Split(stat.substr(stat.rfind(')') + 1), ' ').at(15)));
}

TEST(InheritingMutex, LendsItsHolderTheRealTimeWaitersPriority) {
  InheritingMutex mutex;
  std::unique_lock lock(mutex);
  ASSERT_GE(EffectivePriority(), 0);
  std::promise<bool> is_real_time;
  const std::jthread waiter([&] {
    RaiseThreadPriority();
    is_real_time.set_value((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_FIFO);
    const std::lock_guard wait(mutex);
  });
  const bool allowed = is_real_time.get_future().get();
  const bool lent = allowed && Eventually([] { return EffectivePriority() < 0; });
  lock.unlock();
  if (!allowed) GTEST_SKIP() << "real-time priorities are not allowed here";
  EXPECT_TRUE(lent);
  EXPECT_GE(EffectivePriority(), 0);
}

TEST(Condition, LosesNoNotice) {
  InheritingMutex mutex;
  Condition changed;
  int turn = 0;
  const auto play = [&](int first) {
    for (int mine = first; mine < 2000; mine += 2) {
      std::unique_lock lock(mutex);
      changed.WaitUntil(lock, kNever, [&] { return turn == mine; });
      ++turn;
      changed.NotifyOne();
    }
  };
  std::jthread other(play, 1);
  play(0);
  other.join();
  EXPECT_EQ(turn, 2000);
}

TEST(Condition, GivesUpAtTheDeadline) {
  InheritingMutex mutex;
  std::unique_lock lock(mutex);
  const Nanos deadline = MonotonicNow() + 5 * kMillisecond;
  EXPECT_FALSE(Condition().WaitUntil(lock, deadline, [] { return false; }));
  EXPECT_GE(MonotonicNow(), deadline);
}

}  // namespace
}  // namespace profd::test
