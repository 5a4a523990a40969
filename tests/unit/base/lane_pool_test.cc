#include "daemon/base/lane_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <memory>
#include <string>

#include "support/check.h"

namespace profd::test {
namespace {

Nanos Later() { return MonotonicNow() + 10 * kMinute; }

size_t ThreadsNamed(const std::string& wanted) {
  size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == wanted) ++count;
  }
  return count;
}

// Makes tasks that block until Release, as on a dead mount.
class Stall {
 public:
  std::function<void()> Task() const {
    return [entered = entered_, released = released_] {
      ++*entered;
      released.wait();
    };
  }
  size_t entered() const { return *entered_; }
  void Release() { release_.set_value(); }

 private:
  std::shared_ptr<std::atomic<size_t>> entered_ = std::make_shared<std::atomic<size_t>>();
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future();
};

bool Runs(LanePool& pool, uint64_t lane, uint32_t user = 0) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> outcome = done->get_future();
  return pool.Submit(
             lane, Later(), [done] { done->set_value(); }, user) &&
         outcome.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
}

TEST(LanePool, GivesUpTheThreadsOfABurstWhileWorkTricklesOn) {
  constexpr size_t kBurst = 4;
  LanePool pool("trickle", {.thread_life = kSecond});
  Stall stall;
  for (uint64_t lane = 0; lane < kBurst; ++lane) {
    ASSERT_TRUE(pool.Submit(lane, Later(), stall.Task()));
  }
  ASSERT_TRUE(Eventually([&] { return stall.entered() == kBurst; }));
  ASSERT_EQ(ThreadsNamed("trickle"), kBurst);
  stall.Release();

  EXPECT_TRUE(Eventually([&] { return Runs(pool, 0) && ThreadsNamed("trickle") <= 1; }));
  EXPECT_TRUE(Eventually([] { return ThreadsNamed("trickle") == 0; }));
  EXPECT_TRUE(Runs(pool, 0));
}

TEST(LanePool, LosesNoTaskAsThreadsEnd) {
  LanePool pool("brief", {.thread_life = 0});
  for (int i = 0; i < 500; ++i) ASSERT_TRUE(Runs(pool, i % 3)) << i;
}

TEST(LanePool, AStalledLaneHoldsUpNoOther) {
  LanePool pool("lanes", {.threads = 3, .running_per_lane = 2, .slow_after = 10 * kMinute});
  Stall stall;
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(pool.Submit(1, Later(), stall.Task()));
  ASSERT_TRUE(Eventually([&] { return stall.entered() == 2; }));
  EXPECT_TRUE(Runs(pool, 2));
  EXPECT_EQ(stall.entered(), 2U);
  stall.Release();
  EXPECT_TRUE(Eventually([&] { return stall.entered() == 10; }));
}

TEST(LanePool, AUserGetsAThirdOfTheThreadsAndHalfOfTheQueue) {
  constexpr uint32_t kGreedy = 1000;
  LanePool pool("shares", {.threads = 6, .queued = 8});
  Stall stall;
  uint64_t lane = 0;
  while (lane < 2) ASSERT_TRUE(pool.Submit(lane++, Later(), stall.Task(), kGreedy));
  ASSERT_TRUE(Eventually([&] { return stall.entered() == 2; }));
  while (lane < 2 + 4) ASSERT_TRUE(pool.Submit(lane++, Later(), stall.Task(), kGreedy));
  EXPECT_FALSE(pool.Submit(lane, Later(), stall.Task(), kGreedy));
  EXPECT_TRUE(Runs(pool, 0, kGreedy + 1));
  EXPECT_TRUE(Runs(pool, 0));
  EXPECT_EQ(stall.entered(), 2U);
  stall.Release();
}

TEST(LanePool, AnyNumberOfStuckUsersHoldUpNoOther) {
  LanePool pool("stuck", {.threads = 6, .queued = 16, .slow_after = 0});
  Stall stall;
  for (uint32_t user = 1000; user < 1020; ++user) {
    const size_t before = stall.entered();
    for (uint64_t lane = 0; lane < 32 && pool.Submit(lane, Later(), stall.Task(), user);) ++lane;
    ASSERT_TRUE(Eventually([&] { return stall.entered() > before; })) << user;
    ASSERT_TRUE(Runs(pool, 0, 2000)) << user;
    ASSERT_TRUE(Runs(pool, 0)) << user;
  }
  EXPECT_LE(stall.entered(), 6U + 20U);
  stall.Release();
}

TEST(LanePool, AStuckRootHoldsUpNoUser) {
  LanePool pool("root", {.threads = 3, .slow_after = 0});
  Stall stall;
  for (uint64_t lane = 0; lane < 10; ++lane) ASSERT_TRUE(pool.Submit(lane, Later(), stall.Task()));
  ASSERT_TRUE(Eventually([&] { return stall.entered() == 3; }));
  EXPECT_TRUE(Runs(pool, 0, 1000));
  EXPECT_EQ(stall.entered(), 3U);
  stall.Release();
}

}  // namespace
}  // namespace profd::test
