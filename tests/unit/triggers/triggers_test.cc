// Triggers against generated /proc and cgroup trees.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "daemon/watch/trigger.h"
#include "daemon/watch/vitals_sampler.h"
#include "support/paths.h"

namespace profd::test {
namespace {

std::string Pressure(uint64_t micros) {
  return fmt::format("some avg10=0.00 avg60=0.00 avg300=0.00 total={}\nfull total=7\n", micros);
}

class ProbeTest : public testing::Test {
 protected:
  ProbeTest() { HostKills(5); }

  void UseVersion2() { dir_.Write("cg/cgroup.controllers", "cpu memory\n"); }
  void HostKills(int count) { dir_.Write("proc/vmstat", fmt::format("a 1\noom_kill {}\n", count)); }
  void Throttle(const std::string& path, int periods, int throttled) {
    dir_.Write(path + "/cpu.stat",
               fmt::format("nr_periods {}\nnr_throttled {}\n", periods, throttled));
  }
  // Keeps the directory, so that its inode number is not used again.
  void RemoveCgroup(const std::string& path) {
    std::filesystem::rename(dir_ / path, dir_ / std::to_string(now_));
  }

  Reading Watch(TriggerKind kind, const std::string& cgroup = "") {
    probe_ = Probe::For({.when = kind, .cgroup = cgroup}, {dir_ / "proc", dir_ / "cg"});
    return Next();
  }
  Reading Next() { return probe_->Read({now_ += kSecond}); }

  TempDir dir_;
  Nanos now_ = 0;
  std::unique_ptr<Probe> probe_;
};

TEST_F(ProbeTest, VitalsAreSharesOfTheInterval) {
  dir_.Write("proc/stat", "cpu  100 0 100 1000 50 0 0 0 0 0\ncpu0 1\n");
  dir_.Write("proc/pressure/io", Pressure(1'000'000));
  VitalsSampler sampler(dir_ / "proc", 0);
  dir_.Write("proc/stat", "cpu  150 10 120 1060 70 10 10 20 50 0\ncpu0 1\n");
  dir_.Write("proc/pressure/io", Pressure(1'500'000));
  const Vitals vitals = sampler.Sample(2 * kSecond);
  EXPECT_FLOAT_EQ(vitals.cpu_busy, 50);
  EXPECT_FLOAT_EQ(vitals.cpu_steal, 10);
  EXPECT_FLOAT_EQ(vitals.cpu_iowait, 10);
  EXPECT_FLOAT_EQ(vitals.io_pressure, 25);
  EXPECT_LT(vitals.cpu_pressure, 0);
  Watch(TriggerKind::kCpu);
  EXPECT_EQ(probe_->Read(vitals).value, 60);

  dir_.Write("proc/stat", "cpu  150 10 120 1160 60 10 10 20 50 0\n");
  EXPECT_FLOAT_EQ(sampler.Sample(3 * kSecond).cpu_iowait, 0);
}

TEST_F(ProbeTest, ACgroupsCpuIsAShareOfItsTightestLimit) {
  UseVersion2();
  EXPECT_EQ(Watch(TriggerKind::kCpu, "/a/b").state, TriggerState::kWaiting);
  dir_.Write("cg/a/cpu.max", "50000 100000\n");
  dir_.Write("cg/a/b/cpu.max", "max 100000\n");
  dir_.Write("cg/a/b/cpu.stat", "usage_usec 9000000\n");
  EXPECT_FALSE(Next().value);
  dir_.Write("cg/a/b/cpu.stat", "usage_usec 9400000\n");
  EXPECT_EQ(Next().value, 80);
  RemoveCgroup("cg/a/b");
  dir_.Write("cg/a/b/cpu.stat", "usage_usec 99000000\n");
  EXPECT_FALSE(Next().value);
}

TEST_F(ProbeTest, Version1HasTheSameMeasures) {
  dir_.Write("cg/cpuacct/a/cpuacct.usage", "0\n");
  dir_.Write("cg/cpu/a/cpu.cfs_quota_us", "-1\n");
  dir_.Write("cg/cpu/a/cpu.cfs_period_us", "100000\n");
  dir_.Write("cg/cpuset/a/cpuset.effective_cpus", "3\n");
  Watch(TriggerKind::kCpu, "/a");
  dir_.Write("cg/cpuacct/a/cpuacct.usage", "250000000\n");
  EXPECT_EQ(Next().value, 25);

  Throttle("cg/cpu/a", 0, 0);
  EXPECT_EQ(Watch(TriggerKind::kThrottling, "/a").state, TriggerState::kWaiting);
  dir_.Write("cg/cpu/a/cpu.cfs_quota_us", "10000\n");
  Next();
  Throttle("cg/cpu/a", 10, 7);
  EXPECT_EQ(Next().value, 70);

  dir_.Write("cg/memory/a/b/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n");
  Watch(TriggerKind::kOomKill, "/a");
  dir_.Write("cg/memory/a/b/memory.oom_control", "oom_kill_disable 0\noom_kill 3\n");
  EXPECT_EQ(Next().value, 2);

  dir_.Write("proc/pressure/cpu", Pressure(0));
  EXPECT_EQ(Watch(TriggerKind::kCpuPressure, "/a").state, TriggerState::kUnsupported);
}

TEST_F(ProbeTest, PressureNeedsTheKernelsSupport) {
  UseVersion2();
  const Reading without = Watch(TriggerKind::kMemoryPressure, "/a");
  EXPECT_EQ(without.state, TriggerState::kUnsupported);
  EXPECT_NE(without.problem.find("psi=1"), std::string::npos);
  dir_.Write("proc/pressure/memory", Pressure(0));
  dir_.Write("cg/a/memory.pressure", Pressure(0));
  Next();
  dir_.Write("cg/a/memory.pressure", Pressure(300'000));
  EXPECT_EQ(Next().value, 30);
  Watch(TriggerKind::kMemoryPressure);
  dir_.Write("proc/pressure/memory", Pressure(100'000));
  EXPECT_EQ(Next().value, 10);
}

TEST_F(ProbeTest, ThrottlingOnTheHostNamesTheWorstCgroup) {
  UseVersion2();
  EXPECT_EQ(Watch(TriggerKind::kThrottling).value, 0);
  for (const std::string path : {"cg/a", "cg/b/c"}) {
    dir_.Write(path + "/cpu.max", "10000 100000\n");
    Throttle(path, 100, 100);
  }
  EXPECT_EQ(Next().value, 0);
  Throttle("cg/a", 110, 102);
  Throttle("cg/b/c", 110, 109);
  const Reading reading = Next();
  EXPECT_EQ(reading.value, 90);
  EXPECT_EQ(reading.cgroup, "/b/c");
}

TEST_F(ProbeTest, AnOomKillCountsOnceEvenIfItsCgroupGoesWithIt) {
  UseVersion2();
  EXPECT_EQ(Watch(TriggerKind::kOomKill).value, 0);
  HostKills(6);
  EXPECT_EQ(Next().value, 1);
  EXPECT_EQ(Next().value, 0);

  dir_.Write("cg/a/memory.events", "oom 9\noom_kill 4\n");
  EXPECT_FALSE(Watch(TriggerKind::kOomKill, "/a").value);
  HostKills(7);
  EXPECT_EQ(Next().value, 0) << "that kill was elsewhere";
  dir_.Write("cg/a/memory.events", "oom 9\noom_kill 5\n");
  HostKills(8);
  EXPECT_EQ(Next().value, 1);
  RemoveCgroup("cg/a");
  EXPECT_FALSE(Next().value) << "it was only stopped";
  dir_.Write("cg/a/memory.events", "oom_kill 0\n");
  EXPECT_EQ(Next().value, 0);
  HostKills(9);
  RemoveCgroup("cg/a");
  EXPECT_EQ(Next().value, 1);
  EXPECT_EQ(Next().state, TriggerState::kWaiting);
}

// One reading a second, as tens of percent; the result marks those at which it fired.
std::string Firings(Trigger& trigger, std::string_view readings, Nanos start = 0) {
  std::string marks;
  for (const char digit : readings) {
    Reading reading;
    if (digit != '?') reading.value = (digit - '0') * 10;
    start += kSecond;
    marks += trigger.Update(reading, {start, start}) ? 'F' : '.';
  }
  return marks;
}

TEST(TriggerTest, ItNeedsAnUnbrokenRunAndThenCoolsDown) {
  Trigger trigger({.above = 50, .sustained = 3 * kSecond, .cooldown = 8 * kSecond}, {});
  EXPECT_EQ(Firings(trigger, "099599?99909990999999990"), ".........F.......F......");
  EXPECT_EQ(trigger.status().fired_total, 2);
  EXPECT_EQ(trigger.status().suppressed_total, 1);
  EXPECT_EQ(trigger.status().state, TriggerState::kCoolingDown);
}

TEST(TriggerTest, TheCooldownOutlastsARestartAndAReload) {
  TriggerConfig config{.when = TriggerKind::kOomKill, .cooldown = 4 * kSecond};
  Trigger trigger(config, Now{});
  EXPECT_EQ(Firings(trigger, "1001"), "...F");
  config.before = kHour;
  trigger.Reconfigure(config);
  EXPECT_EQ(Firings(trigger, "1101", 4 * kSecond), "...F");
}

TEST(TriggerTest, ItsRequestSaysWhy) {
  Trigger trigger({.name = "t", .when = TriggerKind::kIoPressure, .above = 20, .sustained = 0}, {});
  const CaptureRequest request = trigger.Update({42.4, "/a\x1b"}, {}).value();
  EXPECT_EQ(request.details.reason, "I/O pressure in cgroup /a\\x1b was 42%, above 20%");
  EXPECT_EQ(request.details.trigger, "t");
  EXPECT_EQ(request.window.last, kMinute);
  EXPECT_EQ(request.window.after, 10 * kSecond);
}

}  // namespace
}  // namespace profd::test
