#include "daemon/record/rings/event_plan.h"

#include "daemon/record/rings/clock_watch.h"
#include "daemon/record/rings/perf_rings.h"
#include "lib/base/cpu_list.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/paths.h"

namespace profd::test {
namespace {

TEST(ProbeKernel, DoesWithoutWhatLinux54Lacks) {
  const KernelFeatures features = Must(ProbeKernel([](const perf_event_attr& attr) -> Status {
    const bool newer = attr.text_poke || attr.cgroup || (attr.read_format & PERF_FORMAT_LOST) != 0;
    return newer ? Status(SystemError("open", EINVAL)) : Status();
  }));
  EXPECT_EQ(features, KernelFeatures{.ksymbol = true});
  const perf_event_attr tracking = PlanTracking(features, kMiB).events.at(0).attr;
  EXPECT_TRUE(tracking.mmap && tracking.mmap2 && tracking.comm_exec && tracking.task);
  EXPECT_FALSE(tracking.cgroup || tracking.build_id || tracking.freq);
  EXPECT_EQ(tracking.read_format & PERF_FORMAT_LOST, 0);
}

TEST(PlanSampling, OpensHardwareEventsForEachTypeOfCore) {
  const TempDir sys;
  sys.Write("bus/event_source/devices/cpu_core/type", "4\n");
  sys.Write("bus/event_source/devices/cpu_core/cpus", "0-1\n");
  sys.Write("bus/event_source/devices/cpu_atom/type", "10\n");
  sys.Write("bus/event_source/devices/cpu_atom/cpus", "2-3\n");
  sys.Write("bus/event_source/devices/software/type", "1\n");
  const RingPlan plan = PlanSampling({.events = {"instructions", "cpu-clock"}}, {99, 0}, {}, {},
                                     kMiB, {.sys = sys.path()});
  ASSERT_EQ(plan.events.size(), 3);
  EXPECT_EQ(plan.events[0].name, "cpu_core/instructions/");
  EXPECT_EQ(plan.events[0].attr.config, uint64_t{4} << 32 | PERF_COUNT_HW_INSTRUCTIONS);
  EXPECT_EQ(plan.events[1].attr.config, uint64_t{10} << 32 | PERF_COUNT_HW_INSTRUCTIONS);
  EXPECT_EQ(plan.events[1].cpus, (std::vector{2, 3}));
  EXPECT_EQ(plan.events[1].older_config, PERF_COUNT_HW_INSTRUCTIONS);
  EXPECT_TRUE(plan.events[2].cpus.empty());
}

TEST(PlanSampling, SamplesTheCpusOfIsolcpusOnlyOnRequest) {
  const TempDir sys;
  const auto planned = [&](const SamplingConfig& config) {
    return FormatCpuList(PlanSampling(config, {99, 0}, {}, {}, kMiB, {.sys = sys.path()}).cpus);
  };
  sys.Write("devices/system/cpu/isolated", "\n");
  sys.Write("devices/system/cpu/nohz_full", "1-3\n");
  EXPECT_EQ(planned({}), "");
  sys.Write("devices/system/cpu/isolated", "2-3\n");
  EXPECT_EQ(planned({}), "0-1,4-8191");
  EXPECT_EQ(planned({.cpus = {1, 2}}), "1-2");
  EXPECT_EQ(planned({.isolated_cpus_too = true}), "");
}

TEST(PerfRings, UsesTheOlderConfigIfTheKernelDoesNotKnowTheNewer) {
  RingPlan plan = PlanSampling({.events = {"cpu-clock"}}, {99, 8192}, {1}, {}, 64 * kKiB, {});
  plan.events.at(0).attr.config |= uint64_t{10} << 32;
  PerfRings rings({}, -1);
  EXPECT_FALSE(rings.Open(plan, 0).ok());
  plan.events.at(0).older_config = PERF_COUNT_SW_CPU_CLOCK;
  EXPECT_NE(Must(rings.Open(plan, 0)), nullptr);
}

TEST(PlanSampling, AllowsForAsManyFramesAsTheKernelDoes) {
  const TempDir proc;
  proc.Write("sys/kernel/perf_event_max_stack", "4096\n");
  const KernelFeatures deep = Must(ProbeKernel(SystemRoots{.proc = proc.path()}));
  const RingPlan plan = PlanSampling({.events = {"cpu-clock"}}, {99, 8192}, {}, deep, kMiB, {});
  EXPECT_GT(plan.largest_record, 8192 + 4096 * sizeof(uint64_t));
  EXPECT_FALSE(plan.steady);

  Config config;
  config.sampling.stacks = StackMode::kFramePointer;
  config.sampling.ring_memory = 64 * kKiB;
  EXPECT_TRUE(PlanRingSizes(config, {}, 1).ok());
  EXPECT_TRUE(Complains(PlanRingSizes(config, deep, 1), "at least 152KiB"));
}

TEST(PlanSampling, LeavesDrainingToATimerOnlyIfAllSamplesAreAboutOneSize) {
  const auto plan = [](uint32_t stack_bytes) {
    return PlanSampling({.events = {"cpu-clock"}}, {9999, stack_bytes}, {}, {}, kMiB, {});
  };
  EXPECT_TRUE(plan(8192).steady);
  EXPECT_FALSE(plan(0).steady);
  EXPECT_LT(plan(0).events.at(0).attr.wakeup_watermark, kMiB);
}

TEST(PlanRingSizes, StaysWithinTheSettingOrSaysWhatItNeeds) {
  Config config;
  config.tracking.text_poke = true;
  const auto total = [](const RingSizes& s) {
    return s.tracking + s.text_pokes + s.samples + 3 * 4 * kKiB;
  };
  EXPECT_LE(total(Must(PlanRingSizes(config, {}, 64))), 2 * kMiB);
  for (const uint64_t memory : {2 * kMiB, 7 * kMiB, 100 * kMiB}) {
    config.sampling.ring_memory = memory;
    const RingSizes sizes = Must(PlanRingSizes(config, {}, 8));
    EXPECT_LE(8 * total(sizes), memory);
    EXPECT_GT(8 * total(sizes), memory / 2);
  }
  config.sampling.ring_memory = kMiB;
  EXPECT_TRUE(Complains(PlanRingSizes(config, {}, 8), "at least 1760KiB"));
}

TEST(ClockChange, TellsAStepFromASuspend) {
  const ClockOffsets before{10, 1000 * kSecond, 0};
  EXPECT_FALSE(ClockChange(before, {20, before.wall + 50, 30}));
  EXPECT_EQ(ClockChange(before, {20, before.wall - kHour, 0}),
            (Hole{HoleCause::kClockStep, 20, 20, -1, -kHour}));
  EXPECT_EQ(ClockChange(before, {20, before.wall + kHour, kHour}),
            (Hole{HoleCause::kSuspended, 20, 20, -1, kHour}));
}

}  // namespace
}  // namespace profd::test
