// Answers about waits, on synthetic recordings.
#include <gmock/gmock.h>

#include "lib/output/excerpt.h"
#include "lib/query/deadlocks.h"
#include "lib/query/profile_builder.h"
#include "lib/query/summary_merger.h"
#include "lib/query/threads.h"
#include "lib/recording/segment_reader.h"
#include "lib/symbols/lock_functions.h"
#include "support/scene.h"

namespace profd::test {
namespace {

using enum WaitReason;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Nanos kLength = 60 * kSecond;
constexpr WaitKind kGuessedLock{.reason = kLock, .holder_is_guess = true};
constexpr WaitKind kAwaitingWork{.reason = kCondition, .awaits_work = true};

class WaitQueries : public testing::Test {
 protected:
  WaitQueries() {
    for (Nanos time = 0; time < kLength; time += kSecond / 10)
      scene_.writer().waits().AddPass(time + kSecond / 20);
  }

  void Wait(int32_t tid, const std::string& stack, WaitKind kind, int32_t holder = 0,
            Nanos from = 0, Nanos to = kLength) {
    scene_.PlayWait({.stack = stack, .from = from, .to = to, .tid = tid}, kind, holder);
  }

  NamedWindow Source(Filter filter, Nanos begin = 0, Nanos end = kLength) {
    if (!std::exchange(sealed_, true)) scene_.Seal(kLength);
    return {windows_.emplace_back(scene_.Between(begin, end)), scene_.symbolizer(),
            std::move(filter)};
  }
  v1::Top Top(Filter filter = {.measure = Measure::kWaits},
              v1::Grouping by = v1::GROUPING_FUNCTION) {
    v1::TopOptions options;
    options.set_by(by);
    return Must(SummarizeTop(Source(std::move(filter)), options)).top();
  }
  v1::Threads Threads(Filter filter = {}, Nanos at = kLength) {
    return Must(SummarizeThreads(Source(std::move(filter), 0, at))).dump();
  }

  Scene scene_;
  bool sealed_ = false;
  std::deque<Window> windows_;
};

TEST_F(WaitQueries, AWaitCountsForTheFunctionThatCalledTheLibrary) {
  Wait(101, "main;flush;std::mutex::lock;k:futex_wait", {kLock}, 102);
  Wait(103, "main;flush;std::mutex::lock;k:futex_wait", {kLock}, 102, 30 * kSecond);
  const v1::TopRow row = Top().rows(0);
  EXPECT_EQ(row.name(), "flush");
  EXPECT_EQ(row.reason(), "lock");
  EXPECT_EQ(row.holder(), "102 (app)");
  EXPECT_DOUBLE_EQ(row.self().threads(), 1.5);
  EXPECT_EQ(row.self().samples(), 90'000);
}

TEST_F(WaitQueries, WithoutWaitsOnlyCpuSamplesAreRead) {
  Wait(101, "main;flush", {kDisk});
  scene_.PlayExactly({.stack = "main;parse", .to = kLength}, 3000);
  EXPECT_DOUBLE_EQ(Top({}).total().cores(), 0.5);
  EXPECT_DOUBLE_EQ(Top().total().threads(), 1);
  const v1::Top wall = Top({.measure = Measure::kWall}, v1::GROUPING_REASON);
  EXPECT_DOUBLE_EQ(wall.total().threads(), 1.5);
  EXPECT_EQ(wall.rows(0).name(), "disk");
  EXPECT_EQ(wall.rows(1).name(), "running");
  EXPECT_EQ(scene_.Export({ExportFormat::kFolded, {.measure = Measure::kWall}}),
            "app;main;flush 60000\napp;main;parse 30000\n");
}

TEST_F(WaitQueries, AThreadIsIdleOnceItHasAwaitedWorkForTenSeconds) {
  Wait(101, "main;take_job", kAwaitingWork);
  Wait(102, "main;doze", {.reason = kSleep, .awaits_work = true, .resting = true});
  Wait(103, "main;take_lock", {kLock});
  const v1::Top top = Top();
  EXPECT_EQ(top.idle_threads(), 2);
  EXPECT_THAT(top.idle().threads(), DoubleNear(2 - 1.0 / 6, 0.01));
  EXPECT_THAT(top.total().threads(), DoubleNear(1 + 1.0 / 6, 0.01));
}

TEST_F(WaitQueries, AHolderIsNotIdleWhileAnotherThreadWaitsForIt) {
  Wait(101, "main;take_lock", {kLock}, 102, 0, 20 * kSecond);
  Wait(102, "main;doze", {.reason = kSleep, .awaits_work = true, .resting = true});
  EXPECT_THAT(Top({.tids = {102}, .measure = Measure::kWaits}).total().threads(),
              DoubleNear(1.0 / 3, 0.01));
}

TEST_F(WaitQueries, ATimelineIsEvenBetweenPasses) {
  Wait(101, "main", {kLock});
  v1::TopOptions options;
  options.set_points(40);
  const v1::Top top =
      Must(SummarizeTop(Source({.measure = Measure::kWaits}, kSecond, 3 * kSecond), options)).top();
  ASSERT_EQ(top.timeline_size(), 40);
  for (const v1::TimelinePoint& point : top.timeline())
    EXPECT_DOUBLE_EQ(point.usage().threads(), 1);
}

TEST_F(WaitQueries, AFutexHasAHolderOnlyInAGlibcLock) {
  Wait(101, "main;___pthread_mutex_lock;k:futex_wait", kGuessedLock, 110);
  Wait(102, "main;syscall;k:futex_wait", kGuessedLock, 111);
  const v1::Threads dump = Threads();
  EXPECT_EQ(dump.threads(0).holder_tid(), 110);
  EXPECT_FALSE(dump.threads(1).has_holder_tid());

  // What only looked like an owner is the process's data, and stays out of a bundle.
  UsedTables used;
  const Window window = scene_.Whole();
  const Segment excerpt =
      Must(MakeExcerpt(window, window.segments[0], {}, scene_.symbolizer(), used)).value();
  std::set<int32_t> tids;
  for (const StoredThread& thread : Must(SegmentReader::ReadEntries(excerpt)).threads)
    tids.insert(thread.tid);
  EXPECT_THAT(tids, ElementsAre(101, 102, 110));
}

TEST_F(WaitQueries, AKnownLockFunctionMakesALockOfAnIdleWait) {
  Wait(101, "main;ProcSleep;WaitLatch;k:ep_poll",
       {.reason = kPoll, .awaits_work = true, .resting = true});
  Wait(102, "main;WaitLatch;k:ep_poll", {.reason = kPoll, .awaits_work = true, .resting = true});
  const v1::Top top = Top({.reasons = {kLock}, .measure = Measure::kWaits});
  EXPECT_EQ(top.rows(0).name(), "ProcSleep");
  EXPECT_DOUBLE_EQ(top.total().threads(), 1);
  EXPECT_EQ(top.idle_threads(), 0);
}

TEST(LockFunctions, AreKnownUnderGlibcsInnerNames) {
  EXPECT_EQ(LockBitsOf("__GI___pthread_rwlock_timedwrlock64"), kAnyLock | kGlibcLock);
  EXPECT_EQ(LockBitsOf("pthread_cond_wait@@GLIBC_2.3.2"), kGlibcCondition);
  EXPECT_EQ(LockBitsOf("std::sys::sync::mutex::futex::Mutex::lock_contended"), kAnyLock);
  EXPECT_EQ(LockBitsOf("pthread_mutex_unlock"), 0);
  EXPECT_EQ(LockBitsOf("my_pthread_mutex_lock"), 0);
}

TEST(LockFunctions, IncludeTheMonitorThatJavaRetakesAfterAWait) {
  EXPECT_EQ(LockBitsOf("ObjectMonitor::ReenterI"), kAnyLock);
  EXPECT_EQ(LockBitsOf("ObjectMonitor::reenter_internal"), kAnyLock);  // Its name in Java 25.
}

TEST_F(WaitQueries, ADumpIsOfItsMoment) {
  Wait(101, "main;early", {kDisk}, 0, 0, 20 * kSecond);
  Wait(101, "main;late", {kLock}, 102, 20 * kSecond);
  scene_.PlayExactly({.stack = "main;hold", .from = 20 * kSecond, .to = kLength, .tid = 102}, 4000);
  const v1::Threads early = Threads({}, 10 * kSecond);
  ASSERT_EQ(early.threads_size(), 1);
  EXPECT_THAT(early.threads(0).frames(), ElementsAre("main", "early"));

  const v1::Threads late = Threads({.tids = {101}}, 30 * kSecond);
  ASSERT_EQ(late.threads_size(), 2);
  EXPECT_EQ(late.threads(0).waited().seconds(), 9);
  EXPECT_EQ(late.threads(1).reason(), "running");
  EXPECT_TRUE(late.threads(1).only_holder());
  EXPECT_THAT(late.threads(1).frames(), ElementsAre("main", "hold"));
}

TEST_F(WaitQueries, ADumpSelectsByTheStacksThatItShows) {
  Wait(101, "main;flush", {kDisk});
  scene_.PlayExactly({.stack = "main;parse", .to = kLength, .tid = 101}, 6000);
  EXPECT_EQ(Threads({.functions = {"flush"}}).threads_size(), 1);
  EXPECT_EQ(Threads({.functions = {"parse"}}).threads_size(), 0);
}

TEST_F(WaitQueries, AKernelThreadThatRanEarlierIsNotRunning) {
  const Nanos pass = kLength - kSecond / 20;
  for (const auto& [pid, before] : {std::pair(50, 40), {51, 2}}) {
    const Nanos time = pass - before * kMillisecond;
    scene_.PlayExactly({.from = time, .to = time + 1, .pid = pid, .parent_pid = 2}, 1);
  }
  const v1::Threads dump = Threads();
  ASSERT_EQ(dump.threads_size(), 1);
  EXPECT_EQ(dump.threads(0).pid(), 51);
}

TEST_F(WaitQueries, ADumpOfACaptureThatWasCutShortIsAnError) {
  Source({});
  Window& window = windows_.back();
  SegmentRef& marker = window.segments.emplace_back(window.segments[0]);
  window.end = marker.begin = marker.end = 2 * kLength;
  EXPECT_EQ(SummarizeThreads({window, scene_.symbolizer(), {}}).error().code, Code::kOutOfRange);
}

TEST_F(WaitQueries, ResamplingKeepsAHeavyWaitInEverySlice) {
  for (int32_t tid = 1000; tid < 1100; ++tid) {
    Wait(tid, "main;convoy", {kLock});
    Wait(tid + 100, "main;job" + std::to_string(tid), {kDisk});
  }
  const NamedWindow source = Source({.measure = Measure::kWaits});
  ProfileSpec spec{.tasks = TaskDetail::kProgram, .most_slices = 300, .rows_by_slice = true};
  spec.limit.rows = 10'000;
  const Profile profile =
      Must(BuildProfile(spec, source.window, source.filter, source.symbolizer)).profile;
  EXPECT_GT(profile.resolution, 1);
  std::vector<uint64_t> convoy(300);
  for (const Profile::Row& row : profile.rows) {
    if (profile.functions[profile.nodes[row.node].function].name == "convoy")
      convoy[row.slice] += row.weight;
  }
  EXPECT_THAT(convoy, testing::Each(100 * kLength / 300));
}

TEST_F(WaitQueries, ACrowdOfShortWaitsIsReadInParts) {
  for (Nanos time = 0; time < kSecond; time += kSecond / 10) {
    for (int32_t tid = 1000; tid < 16'000; ++tid)
      Wait(tid, "main", {kLock}, 0, time, time + kSecond / 10);
  }
  EXPECT_DOUBLE_EQ(Top().total().threads(), 15'000.0 / 60);
}

TEST_F(WaitQueries, OnlyLastingWaitsForOneThreadMakeADeadlock) {
  const WaitKind listening{.reason = kNetwork, .awaits_work = true};
  Wait(101, "main", listening, 102);
  Wait(102, "main", listening, 101);
  Wait(103, "main", {kLock}, 104);
  Wait(104, "main", {kLock}, 103, kLength - kSecond / 20);
  Wait(105, "main", {kLock}, 106);
  Wait(106, "main", {.reason = kPipe, .holder_is_process = true}, 105);
  Wait(107, "main", {kLock}, 107);
  const v1::Threads dump = Threads();
  ASSERT_EQ(dump.deadlocks_size(), 1);
  EXPECT_THAT(dump.deadlocks(0).tids(), ElementsAre(107));
}

TEST(Cycles, LeaveOutTheThreadsThatOnlyWaitBehindThem) {
  EXPECT_THAT(FindCycles({{1, 5}, {5, 4}, {4, 3}, {3, 5}, {6, 7}, {8, 9}, {9, 8}, {2, 1}}),
              ElementsAre(ElementsAre(3, 5, 4), ElementsAre(8, 9)));
  EXPECT_THAT(FindCycles({{1, 2}, {2, 3}}), IsEmpty());
}

TEST_F(WaitQueries, DiffFindsThreeStuckThreadsAmongAThousand) {
  for (int32_t tid = 1000; tid < 2000; ++tid) {
    Wait(tid, "main;take_job;k:futex_wait", kAwaitingWork, 0, 0,
         tid < 1003 ? 40 * kSecond : kLength);
    if (tid < 1003) Wait(tid, "main;handle;take_lock;k:futex_wait", {kLock}, 0, 40 * kSecond);
  }
  const Filter waits{.measure = Measure::kWaits};
  const v1::Diff diff =
      Must(SummarizeDiff(Source(waits, 0, 30 * kSecond), Source(waits, 30 * kSecond), {})).diff();
  const v1::Change& change = diff.changes(0);
  EXPECT_EQ(change.function(), "take_lock");
  EXPECT_EQ(change.reason(), "lock");
  EXPECT_THAT(change.delta(), DoubleNear(2, 0.01));
  EXPECT_EQ(change.began().seconds() % 100, 40);
}

TEST_F(WaitQueries, HostsAddUp) {
  Wait(101, "main;flush", {kLock}, 102);
  Wait(103, "main;doze", {.reason = kSleep, .awaits_work = true, .resting = true});
  const v1::Top merged = MergeTops({{"a", Top()}, {"b", Top()}}, {});
  EXPECT_TRUE(merged.in_threads());
  EXPECT_EQ(merged.idle_threads(), 2);
  EXPECT_DOUBLE_EQ(merged.rows(0).self().threads(), 2);
  EXPECT_EQ(merged.rows(0).holder(), "102 (app) on a");
}

TEST(OldRecordings, SayThatTheyHaveNoWaits) {
  Scene scene;
  scene.PlayExactly({.to = kSecond}, 10);
  scene.Seal(kSecond);
  const Window window = scene.Whole();
  const auto answer =
      Must(SummarizeTop({window, scene.symbolizer(), {.measure = Measure::kWaits}}, {}));
  EXPECT_EQ(answer.coverage().holes(0).cause(), v1::HOLE_CAUSE_NO_WAITS);
  EXPECT_THAT(answer.warnings(),
              ElementsAre(HasSubstr("the profd of that time did not sample them")));

  const NamedWindow wall{window, scene.symbolizer(), {.measure = Measure::kWall}};
  EXPECT_THAT(Must(SummarizeTop(wall, {})).warnings(),
              testing::Contains("time without waits counts as if no thread waited"));
  EXPECT_THAT(SummarizeDiff(wall, wall, {}).error().message, HasSubstr("that lacks waits"));
}

TEST_F(WaitQueries, DamagedWaitsAreAnErrorOrStayInBounds) {
  for (int32_t tid = 101; tid < 110; ++tid)
    Wait(tid, "main;flush", {kLock}, tid + 1, tid * kSecond / 10, 20 * kSecond);
  Source({});
  const Segment whole = scene_.writer().sealed();
  int refused = 0;
  for (size_t byte = 0; byte < whole.blocks[0]->Part(PartTag::kWaits).size(); ++byte) {
    auto block = std::make_shared<Block>(*whole.blocks[0]);
    block->parts.at(0).bytes[byte] ^= 0x55;
    const Window window = WindowOver({{whole.header, {block}}});
    const auto answer =
        SummarizeTop({window, scene_.symbolizer(), {.measure = Measure::kWaits}}, {});
    refused += !answer.ok();
    EXPECT_TRUE(answer.ok() ? answer->top().total().threads() <= 10
                            : answer.error().code == Code::kDataLoss);
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace profd::test
