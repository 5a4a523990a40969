// The real pipeline, on a simulated machine and in simulated time.
#include <bit>

#include "lib/base/bytes.h"
#include "rig.h"
#include "simulation/simulated_clock.h"
#include "simulation/simulated_machine.h"

namespace profd::test {
namespace {

class PipelineTest : public testing::Test {
 protected:
  static constexpr int32_t kPid = 7;
  static constexpr uint64_t kCode = 0x555500000000;
  static constexpr int kForEver = INT32_MAX;

  PipelineTest() {
    machine_.GiveToRoot(kPid);
    machine_.processes = [this] {
      ScannedProcess app{kPid, now(), now(), 1, 1};
      app.threads = {{kPid, "app"}};
      app.mappings = {{kCode, kCode + 0x1000, 0, 8, 1, 1, "/app"}};
      return std::vector{app};
    };
  }

  void Start() {
    const auto on_block = [this](const auto&, const auto& block, bool last) {
      sealed_samples_ += block->sample_count;
      sealed_last_ = last;
    };
    pipeline_ = Must(machine_.Start(config_, inspector_, {.on_block = on_block}));
    started_ = now();
  }

  // At this rate a ring holds 31 ms, so a round takes several drains.
  void StartFast() {
    config_.sampling.frequency = 999;
    Start();
  }

  Nanos now() const { return clock_.Now(); }
  int RunFor(Nanos duration) { return RunUntil(now() + duration, *pipeline_, clock_); }

  std::optional<Nanos> NextStep() {
    clock_.Sleep(pipeline_->next_step() - now());
    return pipeline_->Step();
  }

  // As large as the kernel's are. The first one `in_file` is pending until the file has been read.
  void Sample(int cpu = 0, bool in_file = true) {
    const SampleLayout layout{UnwindRegisterMask(), true};
    std::string registers;
    for (int i = 0; i < std::popcount(layout.user_registers); ++i) PutRaw(registers, kCode);
    std::string chain;
    if (in_file) PutRaw(chain, kCode);
    const RawSample sample{now(), kCode, 1, 1, kPid, kPid, 0, 0, true, {}, chain, registers};
    machine_.Write(StreamRole::kSamples, cpu,
                   EncodeSample(sample, layout, config_.sampling.stack_bytes));
  }

  // Samples at the configured rate, and returns the number of rounds.
  int SampleFor(int samples) {
    int rounds = 0;
    for (int i = 0; i < samples; ++i) {
      Sample(0, false);
      rounds += RunFor(kSecond / config_.sampling.frequency);
    }
    return rounds;
  }

  void Spend(Nanos cpu_a_second, int seconds, bool excused) {
    for (int tenth = 0; tenth < 10 * seconds; ++tenth) {
      clock_.cpu_time += cpu_a_second / 10;
      if (excused) pipeline_->Excuse(cpu_a_second / 10);
      RunFor(kSecond / 10);
    }
  }

  Window Recorded() {
    clock_.Sleep(kMillisecond);
    const Nanos end = pipeline_->Round();
    pipeline_->buffer().Publish(end);
    const std::string boot = SimulatedMachine::kBootId;
    return Must(Timeline(boot, {&pipeline_->buffer()}).Open(boot, started_, end));
  }

  std::vector<Hole> Holes(HoleCause cause) {
    std::vector<Hole> holes = Must(ReadFacts(Recorded())).holes;
    std::erase_if(holes, [cause](const Hole& hole) { return hole.cause != cause; });
    return holes;
  }

  Config config_;
  SimulatedClock clock_{1000 * kSecond};
  SimulatedMachine machine_{clock_, 2};
  int rounds_to_read_a_file_ = 0;
  FakeInspector inspector_{[this] { return rounds_to_read_a_file_; }};
  std::unique_ptr<Pipeline> pipeline_;
  Nanos started_ = 0;
  uint64_t sealed_samples_ = 0;
  bool sealed_last_ = false;
};

TEST_F(PipelineTest, SamplingStartsOnlyOnceTheProcessesAreKnown) {
  machine_.survey_duration = kSecond;
  const Nanos asked = now();
  Start();
  EXPECT_GE(pipeline_->Report().started, asked + kSecond);
  Sample();
  const std::vector<TrueSample> samples = ReadBack(Recorded());
  ASSERT_EQ(samples.size(), 1);
  EXPECT_EQ(samples[0].name, "app");
  EXPECT_EQ(samples[0].frames, (std::vector<TrueFrame>{{"/app", 0}}));
}

TEST_F(PipelineTest, StoresTheMemoryOfKnownProcessesThatWereNeverSampled) {
  Start();
  RunFor(kSecond);
  const Cgroup cgroup{9, "/api"};
  pipeline_->AddWorkloads(
      {now(),
       {{cgroup, kSecond, {.cores = 2}}},
       {{kPid, cgroup, started_, kMiB, kGiB}, {99, cgroup, started_, 0, kGiB}}});
  const WorkloadFacts facts = Must(ReadFacts(Recorded(), {.cgroups = {"/api"}})).workloads;
  ASSERT_EQ(facts.points.size(), 1);
  EXPECT_EQ(facts.points[0].signs.cores, 2);
  ASSERT_EQ(facts.memory_changes.size(), 1);
  EXPECT_EQ(facts.memory_changes[0].name, "app");
  EXPECT_EQ(facts.memory_changes[0].from, kMiB);
  EXPECT_EQ(facts.memory_changes[0].to, kGiB);
}

TEST_F(PipelineTest, DoesNotStartWithoutRings) {
  machine_.refusal = Error{Code::kPermissionDenied, "no rings for you"};
  const auto pipeline = machine_.Start(config_, inspector_);
  ASSERT_FALSE(pipeline.ok());
  EXPECT_EQ(pipeline.error().message, "no rings for you");
}

TEST_F(PipelineTest, AtTheDefaultsItWakesFiveTimesASecond) {
  Start();
  for (int step = 0; step < 50; ++step) ASSERT_TRUE(NextStep());
  EXPECT_NEAR(ToSeconds(now() - started_), 10, 0.1);
}

TEST_F(PipelineTest, AHighFrequencyAddsNoRounds) {
  StartFast();
  EXPECT_NEAR(SampleFor(2000), 10, 1);
}

TEST_F(PipelineTest, RingsAreDrainedBeforeTheyFill) {
  for (const uint32_t frequency : {99, 999, 9999}) {
    config_.sampling.frequency = frequency;
    Start();
    SampleFor(500);
    EXPECT_EQ(ReadBack(Recorded()).size(), 500) << frequency;
    pipeline_.reset();
  }
}

TEST_F(PipelineTest, AStallLosesOnlyWhatItDeclares) {
  Start();
  for (int i = 0; i < 99; ++i, clock_.Sleep(10 * kMillisecond)) Sample(0, false);
  const std::vector<Hole> holes = Holes(HoleCause::kLostSamples);
  ASSERT_EQ(holes.size(), 1);
  EXPECT_EQ(holes[0].count + ReadBack(Recorded()).size(), 99);
}

TEST_F(PipelineTest, AnAlarmTurnsADrainIntoARound) {
  StartFast();
  EXPECT_FALSE(NextStep());
  EXPECT_TRUE(pipeline_->Step({.woken = true}));
}

TEST_F(PipelineTest, APendingSampleTurnsADrainIntoARound) {
  StartFast();
  EXPECT_FALSE(NextStep());
  Sample();
  EXPECT_TRUE(NextStep());
}

TEST_F(PipelineTest, RoundsComeSoonerWhileASampleIsPending) {
  rounds_to_read_a_file_ = 1;
  Start();
  Sample();
  NextStep();
  EXPECT_EQ(pipeline_->next_step() - now(), 50 * kMillisecond);
  NextStep();
  EXPECT_GT(pipeline_->next_step() - now(), 190 * kMillisecond);
}

TEST_F(PipelineTest, APendingSampleHoldsBackTheSettledTimeForThreeSeconds) {
  rounds_to_read_a_file_ = kForEver;
  Start();
  Sample();
  EXPECT_EQ(NextStep(), started_);
  RunFor(2900 * kMillisecond);
  EXPECT_EQ(NextStep(), started_);
  RunFor(100 * kMillisecond);
  EXPECT_GT(NextStep(), now() - kMillisecond);
  EXPECT_EQ(pipeline_->Report().samples_total, 1);
}

TEST_F(PipelineTest, ASampleIsSealedWithinFiveSeconds) {
  Start();
  Sample();
  RunFor(5 * kSecond);
  EXPECT_EQ(sealed_samples_, 1);
}

TEST_F(PipelineTest, ASampleThatIsWrittenLateIsStillKept) {
  Start();
  int written = 0;
  // Each is stamped before a round and written after it, so some meet the sealing of a block.
  for (; now() < started_ + 10 * kSecond; ++written) {
    const RawSample sample{pipeline_->next_step() - 100 * kMillisecond, kCode, 1, 1, kPid, kPid};
    NextStep();
    machine_.Write(StreamRole::kSamples, 0, EncodeSample(sample, {UnwindRegisterMask(), true}));
  }
  EXPECT_EQ(ReadBack(Recorded()).size(), written);
}

TEST_F(PipelineTest, FinishWaitsOnlyASecondForAFile) {
  rounds_to_read_a_file_ = kForEver;
  Start();
  Sample();
  clock_.Sleep(kMillisecond);
  pipeline_->Finish();
  EXPECT_NEAR(ToSeconds(now() - started_), 1, 0.01);
  EXPECT_EQ(sealed_samples_, 1);
  EXPECT_TRUE(sealed_last_);
}

TEST_F(PipelineTest, LostTrackingIsDeclaredUntilASurveyHasEnded) {
  Start();
  machine_.survey_duration = kSecond;
  const std::string path(4000, 'x');
  for (int i = 0; i < 200; ++i) {
    machine_.Write(StreamRole::kTracking, 0, EncodeTracking({now(), CgroupRecord{2, path}}));
  }
  RunFor(5 * kSecond);
  Nanos declared_until = 0;
  for (const Hole& hole : Holes(HoleCause::kLostTracking)) {
    declared_until = std::max(declared_until, hole.end);
  }
  // The first survey begins just before the end of the loss, so it takes a second one.
  EXPECT_NEAR(ToSeconds(declared_until - started_), 2.3, 0.2);
}

TEST_F(PipelineTest, AStepOfTheWallClockStartsASegment) {
  Start();
  RunFor(kSecond);
  clock_.wall_offset += kHour;
  pipeline_->Step({.clock_set = true});
  EXPECT_EQ(pipeline_->buffer().header().begin, now());
  EXPECT_EQ(pipeline_->buffer().header().wall_offset, clock_.wall_offset);
  const Nanos stepped = now();
  EXPECT_EQ(Holes(HoleCause::kClockStep),
            (std::vector<Hole>{{HoleCause::kClockStep, stepped, stepped, -1, kHour}}));
}

TEST_F(PipelineTest, ASuspendIsDeclaredWithoutAnAlarm) {
  Start();
  clock_.wall_offset += kHour;
  clock_.suspended += kHour;
  RunFor(kSecond);
  const std::vector<Hole> holes = Holes(HoleCause::kSuspended);
  ASSERT_EQ(holes.size(), 1);
  EXPECT_EQ(holes[0].count, kHour);
}

TEST_F(PipelineTest, ANewCpuIsRecordedFromTheNextRound) {
  Start();
  RunFor(10 * kSecond);
  machine_.SetOnlineCpus(3);
  NextStep();
  EXPECT_EQ(pipeline_->Report().sampled_cpus, (std::vector{0, 1, 2}));
  RunFor(kSecond);
  Sample(2);
  EXPECT_EQ(ReadBack(Recorded()).at(0).cpu, 2);
}

TEST_F(PipelineTest, AStormOfUeventsIsNotHeardUntilTheNextLook) {
  Start();
  NextStep();
  pipeline_->Step({.uevent = true});
  EXPECT_FALSE(pipeline_->wants_uevents());
  NextStep();
  EXPECT_TRUE(pipeline_->wants_uevents());
}

TEST_F(PipelineTest, TooMuchCpuLowersTheFrequencyUntilItIsOver) {
  Start();
  Spend(100 * kMillisecond, 5, false);
  EXPECT_LT(pipeline_->Report().frequency, 99);
  EXPECT_FALSE(Holes(HoleCause::kLowerFrequency).empty());
  RunFor(kMinute);
  EXPECT_EQ(pipeline_->Report().frequency, 99);
}

TEST_F(PipelineTest, CpuForAClientDoesNotLowerTheFrequency) {
  Start();
  Spend(100 * kMillisecond, 5, true);
  EXPECT_EQ(pipeline_->Report().frequency, 99);
}

TEST_F(PipelineTest, ANewFrequencyLosesNoSampleOfTheOld) {
  Start();
  SampleFor(5);
  config_.sampling.frequency = 999;
  Must(pipeline_->Reconfigure(config_));
  EXPECT_EQ(pipeline_->buffer().header().events.at(0).frequency, 999);
  SampleFor(100);
  EXPECT_EQ(ReadBack(Recorded()).size(), 105);
}

TEST_F(PipelineTest, SettingsThatCannotBeAppliedLeaveTheOldOnes) {
  Start();
  machine_.refusal = Error{Code::kResourceExhausted, "no more rings"};
  EXPECT_FALSE(pipeline_->Reconfigure({.sampling = {.frequency = 999}}).ok());
  EXPECT_EQ(pipeline_->Report().frequency, 99);
  SampleFor(10);
  EXPECT_EQ(ReadBack(Recorded()).size(), 10);
}

}  // namespace
}  // namespace profd::test
