// The real pipeline, with passes from a model of the kernel's side.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "daemon/record/waits/protocol.h"
#include "lib/base/bytes.h"
#include "simulation/fake_inspector.h"
#include "simulation/kernel_records.h"
#include "simulation/simulated_clock.h"
#include "simulation/simulated_machine.h"
#include "support/check.h"

namespace profd::test {
namespace {

constexpr int32_t kPid = 100;
constexpr int kThreads = 20;
constexpr uint64_t kCode = 0x555500000000;

struct Blocked {
  uint64_t offset = 0;  // In the program.
  WaitReason reason = WaitReason::kLock;
  int32_t holder = 0;
  uint64_t switches = 0;

  bool operator==(const Blocked&) const = default;
};
using Moment = std::map<int32_t, Blocked>;  // By thread.

class FakeSource final : public WaitSource {
 public:
  explicit FakeSource(SimulatedClock& clock) : clock_(clock) {}

  Status Pass(Nanos now, Effort /*effort*/, const Output& output) override {
    if (before_pass) before_pass();
    clock_.cpu_time += cost;
    if (failure) return *failure;
    passes[now] = threads;
    std::string bytes;
    for (const auto& [tid, wait] : threads) {
      if (std::exchange(reported_[tid], wait) == wait) {
        PutRaw(bytes, tid);
        continue;
      }
      PutRaw(bytes, WaitRecord{.marked_tid = tid | kRecordFollows,
                               .pid = kPid,
                               .time = static_cast<uint64_t>(now),
                               .switches = wait.switches,
                               .cgroup_id = 1,
                               .holder_pid = kPid,
                               .holder_tid = static_cast<uint32_t>(wait.holder),
                               .reason = static_cast<uint8_t>(wait.reason),
                               .flags = static_cast<uint8_t>(
                                   wait.reason == WaitReason::kCondition ? kAwaitsWork : 0),
                               .chain_frames = 1});
      PutRaw(bytes, kCode + wait.offset);
    }
    if (after_records) after_records();
    // In pieces that end anywhere.
    for (size_t done = 0; done < bytes.size(); done += 77)
      output(std::string_view(bytes).substr(done, 77));
    return {};
  }
  void Retake(int32_t tid) override { reported_.erase(tid); }
  bool wants_search() const override { return search_cost > 0; }
  Status SearchSome() override {
    clock_.cpu_time += search_cost;
    return {};
  }

  Moment threads;
  std::map<Nanos, Moment> passes;
  std::function<void()> before_pass;
  std::function<void()> after_records;
  Nanos cost = 0;
  Nanos search_cost = 0;
  std::optional<Error> failure;

 private:
  SimulatedClock& clock_;
  std::map<int32_t, std::optional<Blocked>> reported_;
};

// What a window says of each pass, and how much time its samples add up to.
struct Replay final : SampleVisitor {
  Status OnSegment(const SegmentHeader&, const Dictionary& its) override {
    dictionary = &its;
    ++segments;
    return {};
  }
  Status OnSamples(std::span<const Sample> samples) override {
    for (const Sample& sample : samples) {
      EXPECT_GE(sample.time, std::exchange(latest, sample.time));
      const Dictionary& d = *dictionary;
      const WaitSpan& span = d.waits.spans[sample.span];
      const Frame& leaf = d.frames[d.nodes[sample.stack].frame];
      paths.insert(d.binaries[leaf.binary].file.path);
      auto pass = std::ranges::find(d.waits.passes, sample.time);
      for (int i = 0; i < sample.count; ++i) {
        passes[*pass++][d.threads[sample.thread].tid] = {
            leaf.offset, sample.reason, sample.has_holder ? d.threads[span.holder].tid : 0};
      }
      time += static_cast<Nanos>(sample.period);
      since = span.since;
      if (!sample.idle) working.insert(d.threads[sample.thread].tid);
    }
    return {};
  }

  const Dictionary* dictionary = nullptr;
  std::map<Nanos, Moment> passes;
  std::set<std::string> paths;
  std::set<int32_t> working;
  int segments = 0;
  Nanos time = 0;
  Nanos since = 0;
  Nanos latest = 0;
};

class Sampler : public testing::Test {
 protected:
  void Start() {
    machine_.GiveToRoot(kPid);
    machine_.processes = [this] {
      ScannedProcess app{kPid, now(), now(), 1, 1};
      for (int i = 0; i < kThreads; ++i) app.threads.push_back({kPid + i, "app"});
      app.mappings = {{kCode, kCode + 0x1000, 0, 8, 1, 1, "/app"}};
      return std::vector{app};
    };
    pipeline_ = Must(machine_.Start(
        config_, inspector_, {.on_block = [this](const auto& header, const auto& block, bool) {
          if (sealed_.empty() || sealed_.back().header != header) sealed_.push_back({header});
          sealed_.back().blocks.push_back(block);
        }}));
    machine_.Write(StreamRole::kTracking, 0, EncodeTracking({now(), CgroupRecord{1, "/"}}));
    auto source = std::make_unique<FakeSource>(clock_);
    source_ = source.get();
    pipeline_->waits().SetSource(std::move(source));
    started_ = now();
  }

  Nanos now() const { return clock_.Now(); }
  void RunFor(Nanos duration) { RunUntil(now() + duration, *pipeline_, clock_); }

  // Ends the recording at the first call.
  Window Recorded(Nanos begin, Nanos end) {
    if (!std::exchange(finished_, true)) pipeline_->Finish();
    Window window{SimulatedMachine::kBootId, begin, end};
    for (const Segment& segment : sealed_) {
      if (segment.header->begin < end && segment.end() > begin)
        window.segments.push_back(PinSegment(segment));
    }
    return window;
  }
  Replay Read(Nanos begin, Nanos end) {
    Replay replay;
    Must(ReadSamples(Recorded(begin, end), {.measure = Measure::kWaits}, replay));
    return replay;
  }
  WindowFacts Facts(Measure measure = Measure::kWaits) {
    return Must(ReadFacts(Recorded(started_, now()), {.measure = measure}));
  }

  Config config_;
  SimulatedClock clock_{1000 * kSecond};
  SimulatedMachine machine_{clock_, 2};
  int rounds_to_read_a_file_ = 0;
  FakeInspector inspector_{[this] { return rounds_to_read_a_file_; }};
  std::vector<Segment> sealed_;
  std::unique_ptr<Pipeline> pipeline_;
  FakeSource* source_ = nullptr;
  Nanos started_ = 0;
  bool finished_ = false;
};

class RandomWaits : public Sampler, public testing::WithParamInterface<int> {};

TEST_P(RandomWaits, AnyWindowHasJustWhatItsPassesSaw) {
  std::mt19937 random(GetParam());
  config_.buffer.max_age = (8 + random() % 80) * kSecond;  // A segment is an eighth.
  rounds_to_read_a_file_ = static_cast<int>(random() % 30);
  Start();
  uint64_t switches = 0;
  source_->before_pass = [&] {
    for (int32_t tid = kPid; tid < kPid + kThreads; ++tid) {
      // The later threads seldom change.
      if (random() % (1U << (tid - kPid) / 2) != 0) continue;
      const auto holder = static_cast<int32_t>(random() % 2 * (kPid + random() % kThreads));
      if (random() % 4 == 0) {
        source_->threads.erase(tid);
      } else if (random() % 4 == 0 && source_->threads.contains(tid)) {
        source_->threads[tid].holder = holder;
      } else {
        source_->threads[tid] = {random() % 4, static_cast<WaitReason>(1 + random() % 13), holder,
                                 ++switches};
      }
    }
  };
  for (int i = 0; i < 30; ++i) {
    RunFor(kSecond);
    pipeline_->buffer().Publish(pipeline_->Round());
  }
  const Nanos end = now();
  clock_.Sleep(kMillisecond);
  for (int i = 0; i < 10; ++i) {
    const Nanos from =
        i == 0 ? started_ : started_ + static_cast<Nanos>(random() % 25'000) * kMillisecond;
    const Nanos to = i == 0 ? end : from + static_cast<Nanos>(1 + random() % 5000) * kMillisecond;
    std::map<Nanos, Moment> expected(source_->passes.lower_bound(from),
                                     source_->passes.lower_bound(to));
    std::erase_if(expected, [](const auto& pass) { return pass.second.empty(); });
    for (auto& [time, moment] : expected) {
      for (auto& [tid, wait] : moment) wait.switches = 0;
    }
    const Replay read = Read(from, to);
    ASSERT_EQ(read.passes.size(), expected.size()) << "window " << i;
    for (const auto& [time, moment] : expected) {
      ASSERT_TRUE(read.passes.at(time) == moment) << "window " << i << ", at " << time - started_;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomWaits, testing::Range(1, 9));

TEST_F(Sampler, ALongWaitHasAllItsTimeAndItsAgeInEachSegment) {
  Start();
  source_->threads[kPid] = {};
  RunFor(10 * kMinute);
  const Replay last = Read(now() - 5 * kMinute, now());
  EXPECT_GE(last.segments, 3);
  EXPECT_EQ(last.time, 5 * kMinute);
  EXPECT_NEAR(last.since, started_, 2 * kMillisecond);
}

TEST_F(Sampler, AWaitMeetsTheMappingsOfItsOwnMoment) {
  Start();
  source_->threads[kPid] = {};
  source_->after_records = [&] {
    clock_.Sleep(kMillisecond);
    const MmapRecord other{kPid, kPid, kCode, 0x1000, 0, 8, 1, 2, 0, "/loaded_later"};
    machine_.Write(StreamRole::kTracking, 0, EncodeTracking({now(), other}));
  };
  pipeline_->Step();
  source_->threads.clear();
  RunFor(kSecond);
  EXPECT_EQ(Read(started_, now()).paths, std::set<std::string>{"/app"});
}

TEST_F(Sampler, PassesComeAtTheirFrequencyWithUnevenGaps) {
  Start();
  RunFor(kMinute);
  EXPECT_NEAR(source_->passes.size(), 9 * 60, 20);
  std::set<Nanos> phases;
  for (const auto& [time, moment] : source_->passes)
    phases.insert(time % (kSecond / 9) / (10 * kMillisecond));
  EXPECT_EQ(phases.size(), 12);
  EXPECT_TRUE(Facts().holes.empty());
}

TEST_F(Sampler, CostlyPassesAndSearchesStayWithinTheLimit) {
  Start();
  source_->cost = kMillisecond;
  source_->search_cost = 2 * kMillisecond;
  source_->threads[kPid] = {};
  RunFor(5 * kMinute);
  const double share = ToSeconds(clock_.cpu_time) / ToSeconds(5 * kMinute) / 2;
  EXPECT_LT(share, 0.002);
  EXPECT_GT(share, 0.001);
  EXPECT_EQ(pipeline_->Report().frequency, config_.sampling.frequency);
  EXPECT_EQ(Read(started_, now()).time, 5 * kMinute);
  EXPECT_EQ(Facts().holes.at(0).cause, HoleCause::kFewerPasses);
  EXPECT_TRUE(Facts(Measure::kCpu).holes.empty());
}

TEST_F(Sampler, NoCostMakesPassesRarerThanOneASecond) {
  Start();
  source_->cost = 100 * kMillisecond;
  RunFor(kMinute);
  Nanos before = started_;
  for (const auto& [time, moment] : source_->passes)
    EXPECT_LE(time - std::exchange(before, time), kSecond);
  EXPECT_LE(source_->passes.size(), 70);
  // They are apart from the limit of the CPU samples.
  EXPECT_EQ(pipeline_->Report().frequency, config_.sampling.frequency);
}

TEST_F(Sampler, ASearchThatNeverEndsHoldsUpNoPass) {
  config_.waits.max_cpu_percent = 0;
  Start();
  source_->search_cost = kMillisecond;
  RunFor(10 * kSecond);
  EXPECT_NEAR(source_->passes.size(), 90, 10);
  EXPECT_EQ(clock_.cpu_time, std::ssize(source_->passes) * 10 * kMillisecond);
}

TEST_F(Sampler, TheLongestPassesLeaveHalfACpu) {
  Start();
  source_->cost = 1500 * kMillisecond;
  RunFor(kMinute);
  EXPECT_NEAR(source_->passes.size(), 20, 1);
  EXPECT_TRUE(pipeline_->waits().overwhelmed());
}

TEST_F(Sampler, OnlyAWaitForWorkFromTheStartIsIdleAtOnce) {
  Start();
  source_->threads[kPid] = {0, WaitReason::kCondition};
  RunFor(15 * kSecond);
  source_->threads[kPid + 1] = {0, WaitReason::kCondition};
  RunFor(5 * kSecond);
  EXPECT_EQ(Read(started_, now()).working, std::set{kPid + 1});
}

TEST_F(Sampler, FailedPassesAreAHoleWithTheirCause) {
  Start();
  source_->threads[kPid] = {};
  RunFor(10 * kSecond);
  source_->failure = Error{Code::kResourceExhausted, "too many open files"};
  RunFor(20 * kSecond);
  EXPECT_EQ(pipeline_->Report().waits.why_absent, "too many open files");
  source_->failure.reset();
  RunFor(10 * kSecond);
  const WindowFacts facts = Facts();
  ASSERT_EQ(facts.holes.size(), 1);
  EXPECT_EQ(facts.remarks,
            std::vector<std::string>{"waits were not recorded: too many open files"});
  const Nanos missing = facts.holes[0].end - facts.holes[0].begin;
  EXPECT_NEAR(Read(started_, now()).time + missing, 40 * kSecond, kPassReach);
}

TEST_F(Sampler, AStallOfProfdIsAHole) {
  Start();
  source_->threads[kPid] = {};
  RunFor(5 * kSecond);
  clock_.Sleep(30 * kSecond);
  RunFor(5 * kSecond);
  const std::vector<Hole> holes = Facts().holes;
  ASSERT_EQ(holes.size(), 1);
  EXPECT_EQ(holes[0].cause, HoleCause::kNoWaits);
  EXPECT_EQ(Read(started_, now()).time + holes[0].end - holes[0].begin, 40 * kSecond);
}

TEST_F(Sampler, OnlyThreadsThatStayOnLocksOrTheDiskAreStuck) {
  Start();
  uint64_t switches = 0;
  source_->threads = {{kPid, {0, WaitReason::kLock}}, {kPid + 1, {0, WaitReason::kSleep}}};
  source_->before_pass = [&] {
    source_->threads[kPid + 2] = {0, WaitReason::kDisk, 0, ++switches};
    source_->threads[kPid + 3] = {0, switches % 3 == 0 ? WaitReason::kPoll : WaitReason::kLock, 0,
                                  switches};
  };
  RunFor(kSecond / 2);
  EXPECT_TRUE(pipeline_->waits().stuck().by_cgroup.empty());
  RunFor(2 * kSecond);
  EXPECT_EQ(pipeline_->waits().stuck().by_cgroup, (std::map<std::string, uint32_t>{{"/", 2}}));
}

// Whether the thread rests in the last of the waits. Each is a place, and comes a second after the
// one before.
bool Rests(std::string_view places, Nanos cpu_each = 0, bool awaits_peer = false) {
  WaitHabits habits;
  RawWait wait{.kind = {WaitReason::kCondition, true}, .awaits_peer = awaits_peer};
  bool resting = false;
  for (const char place : places) {
    wait.sample.time += kSecond;
    wait.cpu_time += cpu_each;
    resting = habits.IsResting(wait, place);
  }
  return resting;
}

TEST(Habits, AThreadRestsUnlessItComputesOrGoesBackAndForth) {
  EXPECT_TRUE(Rests("a", kSecond / 2));
  EXPECT_TRUE(Rests("aaa", kMillisecond));
  EXPECT_TRUE(Rests("abc"));
  EXPECT_TRUE(Rests("abaaaa"));
  EXPECT_FALSE(Rests("abaa"));
  EXPECT_FALSE(Rests("aaa", 100 * kMillisecond));
  EXPECT_FALSE(Rests("aba"));
  EXPECT_FALSE(Rests("abca"));
  EXPECT_TRUE(Rests("a", 0, true));
  EXPECT_FALSE(Rests("aa", 0, true));
}

}  // namespace
}  // namespace profd::test
