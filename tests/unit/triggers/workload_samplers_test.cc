// Busy cgroups and resident memory, against generated cgroup and /proc trees.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "daemon/watch/cgroup_sampler.h"
#include "daemon/watch/resident_sampler.h"
#include "lib/base/units.h"
#include "support/paths.h"

namespace profd::test {
namespace {

using Paths = std::set<std::string>;

struct Counts {
  uint64_t cpu_ms = 0;
  uint64_t periods = 0;
  uint64_t throttled = 0;
  uint64_t cpu_stall_ms = 0;
  uint64_t memory_stall_ms = 0;
  uint64_t io_stall_ms = 0;
  uint64_t read = 0;  // On each of two devices.
  uint64_t written = 0;
  uint64_t memory = 0;
  uint64_t kills = 0;
};

class CgroupSamplerTest : public testing::Test {
 protected:
  void SetCpu(const std::string& path, uint64_t ms) {
    dir_.Write("cg" + path + "/cpu.stat", fmt::format("usage_usec {}\nuser_usec 1\n", ms * 1000));
  }

  void Set(const std::string& path, const Counts& counts) {
    const auto write = [&](const char* name, const std::string& text) {
      dir_.Write("cg" + path + "/" + name, text);
    };
    const auto pressure = [](uint64_t ms) {
      return fmt::format("some avg10=0.00 total={}\nfull avg10=0.00 total=7\n", ms * 1000);
    };
    write("cpu.stat", fmt::format("usage_usec {}\nnr_periods {}\nnr_throttled {}\n",
                                  counts.cpu_ms * 1000, counts.periods, counts.throttled));
    write("cpu.pressure", pressure(counts.cpu_stall_ms));
    write("memory.pressure", pressure(counts.memory_stall_ms));
    write("io.pressure", pressure(counts.io_stall_ms));
    write("io.stat", fmt::format("8:0 rbytes={0} wbytes={1} rios=9\n8:16 rbytes={0} wbytes={1}\n",
                                 counts.read, counts.written));
    write("memory.current", fmt::format("{}\n", counts.memory));
    write("memory.events", fmt::format("oom 9\noom_kill {}\noom_group_kill 5\n", counts.kills));
    write("memory.max", "max\n");
  }

  Paths Next() {
    busy_.clear();
    Paths paths;
    for (const auto& busy : sampler_.Sample(now_ += 2 * kSecond)) {
      paths.insert(busy.cgroup.path);
      busy_[busy.cgroup.path] = busy;
    }
    return paths;
  }

  void Rest(int samples = 3) {
    for (int i = 0; i < samples; ++i) ASSERT_EQ(Next(), Paths());
  }

  TempDir dir_;
  Nanos now_ = kMinute;
  CgroupSampler sampler_{dir_ / "cg"};
  std::map<std::string, WorkloadReading::BusyCgroup> busy_;
};

TEST_F(CgroupSamplerTest, SignsAreOfTheTimeSinceItWasLastIdle) {
  Set("/api", {.cpu_ms = 9000, .periods = 100, .throttled = 50, .read = kGiB, .kills = 1});
  Rest(10);
  Set("/api", {10'000, 120, 55, 200, 400, 600, kGiB + kMiB, 3 * kMiB, 70 * kMiB, 3});
  dir_.Write("cg/api/memory.max", "134217728\n");
  ASSERT_EQ(Next(), Paths{"/api"});
  const auto& [cgroup, span, signs] = busy_["/api"];
  EXPECT_EQ(span, 2 * kSecond);
  EXPECT_DOUBLE_EQ(signs.cores, 0.5);
  EXPECT_DOUBLE_EQ(signs.throttled, 25);
  EXPECT_DOUBLE_EQ(signs.cpu_pressure, 10);
  EXPECT_DOUBLE_EQ(signs.memory_pressure, 20);
  EXPECT_DOUBLE_EQ(signs.io_pressure, 30);
  EXPECT_EQ(signs.read_rate, kMiB);
  EXPECT_EQ(signs.write_rate, 3 * kMiB);
  EXPECT_EQ(signs.memory, 70 * kMiB);
  EXPECT_EQ(signs.memory_limit, 128 * kMiB);
  EXPECT_EQ(signs.oom_kills, 2);
  Rest();
}

TEST_F(CgroupSamplerTest, TroubleIsBusyWithLittleCpu) {
  const std::map<std::string, Counts> troubles = {
      {"/throttled", {.cpu_ms = 1, .periods = 20, .throttled = 1}},
      {"/starved", {.cpu_ms = 1, .cpu_stall_ms = 100}},
      {"/reclaiming", {.cpu_ms = 1, .memory_stall_ms = 100}},
      {"/writing", {.cpu_ms = 1, .written = kMiB}},
      {"/growing", {.cpu_ms = 1, .memory = 8 * kMiB}},
      {"/killed", {.cpu_ms = 1, .kills = 1}}};
  Paths expected;
  for (const auto& [path, counts] : troubles) Set(*expected.insert(path).first, {});
  Set("/calm", {});
  Rest();
  for (const auto& [path, counts] : troubles) Set(path, counts);
  Set("/calm", {.cpu_ms = 1, .io_stall_ms = 1, .read = 4096, .memory = kMiB});
  EXPECT_EQ(Next(), expected);
}

TEST_F(CgroupSamplerTest, FollowsAStallInWhichNothingRuns) {
  for (int i = 0; i < 20; ++i) Set(fmt::format("/c{}", i), {});
  Rest();
  Set("/c19", {.cpu_ms = 1});
  Rest(1);
  for (uint64_t ms = 2000; ms <= 8000; ms += 2000) {
    Set("/c19", {.cpu_ms = 1, .io_stall_ms = ms});
    ASSERT_EQ(Next(), Paths{"/c19"});
    EXPECT_DOUBLE_EQ(busy_["/c19"].signs.io_pressure, 100);
  }
}

TEST_F(CgroupSamplerTest, FindsWritebackForACgroupThatDoesNotRun) {
  Set("/db", {});
  Rest();
  Set("/db", {.written = 2 * kMiB});
  ASSERT_EQ(Next(), Paths{"/db"});
  EXPECT_EQ(busy_["/db"].signs.write_rate, 2 * kMiB);
}

TEST_F(CgroupSamplerTest, ANewCgroupCountsFromItsStartAndBringsItsAncestors) {
  Set("/slice", {.cpu_ms = 5000});
  Rest();
  for (const char* path : {"/slice/unit", "/slice/unit/child"}) Set(path, {.cpu_ms = 1000});
  Set("/slice", {.cpu_ms = 6000});
  ASSERT_EQ(Next(), (Paths{"/slice", "/slice/unit", "/slice/unit/child"}));
  for (const auto& [path, busy] : busy_) EXPECT_DOUBLE_EQ(busy.signs.cores, 0.5) << path;
}

TEST_F(CgroupSamplerTest, WhatAControllerLacksIsAbsent) {
  EXPECT_EQ(Next(), Paths()) << "without a hierarchy";
  SetCpu("/bare", 0);
  Rest();
  SetCpu("/bare", 4000);
  ASSERT_EQ(Next(), Paths{"/bare"});
  EXPECT_EQ(busy_["/bare"].signs, CgroupSigns{.cores = 2});
}

TEST_F(CgroupSamplerTest, ForgetsARemovedCgroup) {
  SetCpu("/job", 0);
  SetCpu("/job-2", 0);
  Rest();
  std::filesystem::remove_all(dir_ / "cg/job");
  SetCpu("/job-2", 1000);
  EXPECT_EQ(Next(), Paths{"/job-2"});
  Rest(6);  // Unlike a real one, its removed file can still be read until it is closed.
  SetCpu("/job", 200);
  ASSERT_EQ(Next(), Paths{"/job"});
  EXPECT_DOUBLE_EQ(busy_["/job"].signs.cores, 0.1);
}

TEST_F(CgroupSamplerTest, ThoseThatAreCrowdedOutLoseNothing) {
  constexpr int kCgroups = 100;
  for (int i = 0; i < kCgroups; ++i) SetCpu(fmt::format("/c{}", i), 0);
  Rest(20);
  std::map<std::string, double> seconds;
  for (int round = 1; round <= 20; ++round) {
    for (int i = 0; i < kCgroups && round <= 5; ++i) {
      SetCpu(fmt::format("/c{}", i), uint64_t{100} * round * (i + 10));
    }
    const size_t reported = Next().size();
    if (round <= 5) {
      EXPECT_EQ(reported, CgroupSampler::kMostReported);
    }
    if (round == 1) {
      EXPECT_TRUE(busy_.contains("/c99") && !busy_.contains("/c0"));
    }
    for (const auto& [path, busy] : busy_) seconds[path] += busy.signs.cores * ToSeconds(busy.span);
  }
  for (int i = 0; i < kCgroups; ++i) {
    EXPECT_NEAR(seconds[fmt::format("/c{}", i)], 0.5 * (i + 10), 1e-6) << i;
  }
}

TEST_F(CgroupSamplerTest, ALargeTreeIsCheckedAShareAtATime) {
  for (int i = 1000; i < 1600; ++i) SetCpu(fmt::format("/c{}", i), 0);
  Rest(60);  // Three for each pass.
  SetCpu("/c1599", 6000);
  Rest(2);
  ASSERT_EQ(Next(), Paths{"/c1599"});
  EXPECT_EQ(busy_["/c1599"].span, 6 * kSecond);
  EXPECT_DOUBLE_EQ(busy_["/c1599"].signs.cores, 1);
}

TEST_F(CgroupSamplerTest, OneUsersCgroupsLeaveRoomForOthers) {
  for (int i = 0; i < 8192; ++i) {
    std::filesystem::create_directories(dir_ / fmt::format("cg/a.slice/user/{}", i));
  }
  for (const char* path : {"/a.slice", "/a.slice/user"}) SetCpu(path, 0);
  Rest(12);
  bool found = false;
  for (uint64_t i = 1; i < 40 && !found; ++i) {
    for (const char* path : {"/b.slice", "/b.slice/api"}) SetCpu(path, i * 1000);
    found = Next().contains("/b.slice/api");
  }
  EXPECT_TRUE(found);
}

class ResidentSamplerTest : public testing::Test {
 protected:
  using Changes = std::vector<std::array<uint64_t, 3>>;  // The pid, and MiB from and to.

  void Set(int pid, uint64_t mebibytes) {
    dir_.Write(fmt::format("{}/statm", pid),
               fmt::format("999999 {} 1 1 0 1 0\n", mebibytes * kMiB / getpagesize()));
  }
  void SetHost(uint64_t mebibytes) {
    dir_.Write("meminfo", fmt::format("MemFree:  1 kB\nAnonPages:    {} kB\n", mebibytes * 1024));
  }

  Changes Next() {
    Changes changes;
    reported_ = sampler_.Sample(now_ += 2 * kSecond);
    for (const auto& process : reported_) {
      changes.push_back(
          {static_cast<uint64_t>(process.pid), process.from / kMiB, process.to / kMiB});
    }
    return changes;
  }

  TempDir dir_;
  Nanos now_ = kMinute;
  ResidentSampler sampler_{dir_.path()};
  std::vector<WorkloadReading::ResizedProcess> reported_;
};

TEST_F(ResidentSamplerTest, ASlowLeakAddsUp) {
  Set(2, 0);
  Set(10, 320);
  Set(11, 500);
  dir_.Write("10/cgroup", "0::/system.slice/api.service\n");
  EXPECT_EQ(Next(), Changes());
  for (uint64_t size = 321; size < 325; ++size) {
    Set(10, size);
    EXPECT_EQ(Next(), Changes());
  }
  Set(10, 325);
  ASSERT_EQ(Next(), (Changes{{10, 320, 325}}));
  EXPECT_EQ(reported_[0].cgroup.path, "/system.slice/api.service");
  Set(10, 100);
  EXPECT_EQ(Next(), (Changes{{10, 325, 100}}));
}

TEST_F(ResidentSamplerTest, AFastLeakAmongManyShowsAtOnce) {
  for (int pid = 1; pid <= 500; ++pid) Set(pid, 10);
  SetHost(5000);
  EXPECT_EQ(Next(), Changes());
  for (const uint64_t pid : {1, 250, 500}) {
    EXPECT_EQ(Next(), Changes());
    Set(static_cast<int>(pid), 110);
    SetHost(5000 + pid * 100);
    EXPECT_EQ(Next(), (Changes{{pid, 10, 110}}));
    Set(static_cast<int>(pid), 120);
    EXPECT_EQ(Next(), (Changes{{pid, 110, 120}}));
  }
}

TEST_F(ResidentSamplerTest, SearchesAreRationed) {
  for (int pid = 1; pid <= 500; ++pid) Set(pid, 10);
  for (int round = 0; round <= 3; ++round) {
    SetHost(5000 + 100 * round);
    Next();
  }
  // A search would find the eight largest changes at once, wherever they are.
  const auto largest_found = [&](uint64_t mebibytes) {
    for (int pid = 1; pid <= 500; ++pid) Set(pid, mebibytes + (pid % 60 == 0 ? mebibytes : 0));
    SetHost(100 * mebibytes);
    size_t among_largest = 0;
    for (const auto& [pid, from, to] : Next()) among_largest += pid % 60 == 0 ? 1 : 0;
    return among_largest;
  };
  EXPECT_LT(largest_found(100), 8);
  now_ += kMinute;
  EXPECT_EQ(largest_found(10000), 8);
}

TEST_F(ResidentSamplerTest, ALargeNewProcessGrowsFromNothingAndAnExitIsNoChange) {
  Set(10, 50);
  Next();
  Set(11, 200);
  Set(12, 5);
  EXPECT_EQ(Next(), (Changes{{11, 0, 200}}));
  Set(11, 0);
  std::filesystem::remove_all(dir_ / "10");
  EXPECT_EQ(Next(), Changes());
}

TEST_F(ResidentSamplerTest, TheLargestChangesComeFirstAndTheOthersNext) {
  for (int pid = 1; pid <= 10; ++pid) Set(pid, 10);
  Next();
  for (int pid = 1; pid <= 10; ++pid) Set(pid, 20 + pid);
  const Changes first = Next();
  ASSERT_EQ(first.size(), ResidentSampler::kMostReported);
  EXPECT_EQ(first[0], (Changes::value_type{10, 10, 30}));
  EXPECT_EQ(Next(), (Changes{{2, 10, 22}, {1, 10, 21}}));
}

}  // namespace
}  // namespace profd::test
