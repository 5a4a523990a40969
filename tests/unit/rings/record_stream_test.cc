#include <fmt/core.h>
#include <gtest/gtest.h>

#include "lib/base/bytes.h"
#include "simulation/memory_ring.h"

namespace profd::test {
namespace {

using Lines = std::vector<std::string>;

struct Transcript final : RecordSink {
  void OnSample(const RawSample& sample) override {
    lines.push_back(fmt::format("sample {} {}", sample.time, sample.stack));
  }
  void OnTracking(const TrackingRecord& record) override {
    lines.push_back(fmt::format("tracking {}", record.time));
  }
  void OnHole(const Hole& hole) override {
    lines.push_back(
        fmt::format("{} {}-{} {}", NameOf(hole.cause), hole.begin, hole.end, hole.count));
  }
  void OnBlind(Nanos until) override { lines.push_back(fmt::format("blind {}", until)); }
  Lines lines;
};

class Streams : public testing::Test {
 protected:
  static constexpr SampleLayout kLayout{.user_registers = 1, .cgroup = true};

  RecordStream::Options Options(StreamRole role) {
    return {role, 0, 64, kLayout, {{0, 0}}, nullptr, [this] { return now_; }};
  }
  static std::string Sample(Nanos time, std::string_view stack = "") {
    return EncodeSample({.time = time, .in_user = true, .registers = "register", .stack = stack},
                        kLayout, 32);
  }
  static std::string Exit(Nanos time) { return EncodeTracking({time, ExitRecord{1, 1}}); }

  Lines Drain(const std::vector<RecordStream*>& streams, Nanos until) {
    Transcript transcript;
    now_ = until;
    DrainInOrder(streams, until, transcript);
    return transcript.lines;
  }

  Nanos now_ = 0;
};

TEST_F(Streams, MergeByTimeAndLeaveLaterRecords) {
  MemoryRing samples(1024, Options(StreamRole::kSamples));
  MemoryRing tracking(1024, Options(StreamRole::kTracking));
  for (const Nanos time : {1, 3, 9}) samples.Write(Sample(time));
  for (const Nanos time : {2, 3, 8}) tracking.Write(Exit(time));
  const std::vector streams = {samples.stream(), tracking.stream()};
  EXPECT_EQ(Drain(streams, 5), (Lines{"sample 1 ", "tracking 2", "tracking 3", "sample 3 "}));
  EXPECT_EQ(Drain(streams, 9), (Lines{"tracking 8", "sample 9 "}));
}

TEST_F(Streams, RecordsSurviveTheWrapAtEveryOffset) {
  MemoryRing ring(512, Options(StreamRole::kSamples));
  for (Nanos time = 1; time < 200; ++time) {
    ring.Write(Sample(time, "sixteen of stack"));
    ASSERT_EQ(Drain({ring.stream()}, time), Lines{fmt::format("sample {} sixteen of stack", time)});
  }
}

TEST_F(Streams, ALossIsKnownBeforeTheKernelReportsItAndBeforeLaterSamples) {
  MemoryRing samples(1024, Options(StreamRole::kSamples));
  MemoryRing tracking(128, Options(StreamRole::kTracking));
  for (Nanos time = 1; time <= 5; ++time) tracking.Write(Exit(time));
  samples.Write(Sample(6));
  const std::vector streams = {samples.stream(), tracking.stream()};
  EXPECT_EQ(Drain(streams, 10), (Lines{"tracking 1", "tracking 2", "tracking 3",
                                       "lost_tracking 3-10 2", "blind 10", "sample 6 "}));
  tracking.Write(Exit(11));
  EXPECT_EQ(Drain(streams, 20), Lines{"tracking 11"});
}

TEST_F(Streams, AKernelWithoutTheCounterGivesTheNumberLater) {
  MemoryRing tracking(256, Options(StreamRole::kTracking), false);
  for (Nanos time = 1; time <= 9; ++time) tracking.Write(Exit(time));
  EXPECT_EQ(Drain({tracking.stream()}, 10).back(), "blind 10");
  EXPECT_EQ(Drain({tracking.stream()}, 15), Lines{});
  tracking.Write(Exit(16));
  EXPECT_EQ(Drain({tracking.stream()}, 20), (Lines{"lost_tracking 6-10 3", "tracking 16"}));
}

TEST_F(Streams, ThrottlingIsAHoleUntilItEnds) {
  MemoryRing ring(1024, Options(StreamRole::kSamples));
  ring.Write(EncodeThrottle(2, true));
  EXPECT_EQ(Drain({ring.stream()}, 5), (Lines{"throttled 2-2 1", "throttled 2-5 0"}));
  ring.Write(EncodeThrottle(7, false));
  EXPECT_EQ(Drain({ring.stream()}, 10), Lines{"throttled 5-7 0"});
}

TEST_F(Streams, ThrottlingEndsAlsoIfTheRecordOfThatIsLost) {
  MemoryRing ring(512, Options(StreamRole::kSamples));
  ring.Write(EncodeThrottle(2, true));
  ring.Write(EncodeThrottle(3, false) + std::string(512, '\0'));
  ring.Write(Sample(4));
  EXPECT_EQ(Drain({ring.stream()}, 5),
            (Lines{"throttled 2-2 1", "lost_samples 2-5 1", "sample 4 "}));
  EXPECT_EQ(Drain({ring.stream()}, 10), Lines{});
}

TEST_F(Streams, WaitingForAHardwareCounterIsAHole) {
  uint64_t waited = 0;
  RecordStream::Options options = Options(StreamRole::kSamples);
  options.time_without_counter = [&] { return waited; };
  MemoryRing ring(1024, options);
  EXPECT_EQ(Drain({ring.stream()}, kSecond), Lines{});
  waited = 300 * kMillisecond;
  EXPECT_EQ(Drain({ring.stream()}, 2 * kSecond), Lines{"throttled 1000000000-2000000000 1"});
  EXPECT_EQ(Drain({ring.stream()}, 3 * kSecond), Lines{});
}

TEST_F(Streams, AnIdleCpuThatIsThrottledIsRestarted) {
  int restarts = 0;
  RecordStream::Options options = Options(StreamRole::kSamples);
  options.restart_events = [&] { ++restarts; };
  MemoryRing ring(1024, options);
  ring.Write(EncodeThrottle(2, true, 0));
  EXPECT_EQ(Drain({ring.stream()}, 5), Lines{});
  ring.Write(EncodeThrottle(6, false, 0));
  EXPECT_EQ(Drain({ring.stream()}, 10), Lines{});
  EXPECT_EQ(restarts, 1);
}

// A busy CPU, with a tick of 4.
class Tickless : public Streams {
 protected:
  RecordStream::Options WithEvent(bool clock) {
    RecordStream::Options options = Options(StreamRole::kSamples);
    options.events[0].clock = clock;
    options.tick = 4;
    options.restart_events = [this] { ++restarts_; };
    return options;
  }
  static void Pause(MemoryRing& ring, Nanos time) {
    ring.Write(EncodeThrottle(time, true));
    ring.Write(EncodeThrottle(time + 3, false));
  }

  int restarts_ = 0;
};

TEST_F(Tickless, APauseForWantOfATickIsNoHole) {
  MemoryRing ring(1024, WithEvent(true));
  Pause(ring, 4000);
  Pause(ring, 8000);
  EXPECT_EQ(Drain({ring.stream()}, 9000), Lines{});
  EXPECT_EQ(restarts_, 0);
}

TEST_F(Tickless, ACpuThatGoesIdleBeforeItsTickIsRestarted) {
  MemoryRing ring(1024, WithEvent(true));
  ring.Write(EncodeThrottle(4000, true));
  EXPECT_EQ(Drain({ring.stream()}, 5000), Lines{});
  EXPECT_EQ(restarts_, 1);
}

TEST_F(Tickless, FrequentPausesAreHoles) {
  MemoryRing ring(1024, WithEvent(true));
  Pause(ring, 4000);
  Pause(ring, 4100);
  EXPECT_EQ(Drain({ring.stream()}, 5000),
            (Lines{"throttled 4100-4100 1", "throttled 4100-4103 0"}));
}

TEST_F(Tickless, AnyPauseOfAnEventThatIsNoClockIsAHole) {
  MemoryRing ring(1024, WithEvent(false));
  Pause(ring, 4000);
  EXPECT_EQ(Drain({ring.stream()}, 5000),
            (Lines{"throttled 4000-4000 1", "throttled 4000-4003 0"}));
}

TEST(Parser, FindsTheTimeOfARecordWhoseSizeIsOverstated) {
  const std::string record = EncodeTracking({42, KsymbolRecord{1, 2, false, "bpf_prog_x"}});
  const std::string inflated = record + std::string(24, 'x');
  const auto parsed = ParseTracking(inflated);
  ASSERT_TRUE(parsed);
  EXPECT_EQ(parsed->time, 42);
  EXPECT_EQ(std::get<KsymbolRecord>(parsed->body).name, "bpf_prog_x");
}

TEST(Parser, ReadsTextPokesOfAnyLength) {
  for (size_t length = 0; length < 20; ++length) {
    const TextPoke poke{0, 0, 0x1234, std::string(length, 'o'), "new"};
    const auto parsed = ParseTracking(EncodeTracking({42, poke}));
    ASSERT_TRUE(parsed);
    EXPECT_EQ(parsed->time, 42);
    EXPECT_EQ(std::get<TextPoke>(parsed->body), poke);
  }
}

TEST(Parser, RefusesEveryTruncation) {
  const std::string mmap = EncodeTracking({42, MmapRecord{.path = "/a/file"}});
  for (size_t size = 0; size < mmap.size(); ++size)
    EXPECT_FALSE(ParseTracking(mmap.substr(0, size)));
  const SampleLayout layout{1, true};
  const std::string sample =
      EncodeSample({.user_chain = "an entry", .registers = "register"}, layout, 8);
  for (size_t size = 0; size < sample.size(); ++size) {
    RawSample parsed;
    uint64_t id = 0;
    EXPECT_FALSE(ParseSample(sample.substr(0, size), layout, parsed, id));
  }
}

TEST(Parser, AMarkerForgedOnAUserStackMakesNoKernelFrames) {
  std::string chain;
  for (const uint64_t word :
       {uint64_t{0x1000}, uint64_t{PERF_CONTEXT_KERNEL}, ~uint64_t{0xffffff}}) {
    PutRaw(chain, word);
  }
  const std::string record = EncodeSample({.kernel_chain = "a kernel", .user_chain = chain}, {});
  RawSample parsed;
  uint64_t id = 0;
  ASSERT_TRUE(ParseSample(record, {}, parsed, id));
  EXPECT_EQ(parsed.kernel_chain, "a kernel");
  EXPECT_EQ(parsed.user_chain, chain);
}

}  // namespace
}  // namespace profd::test
