// Events, filters, stack modes and the cost limit.

#include <algorithm>
#include <cmath>

#include "life.h"

namespace profd::test {
namespace {

template <typename Field>
auto Distinct(const std::vector<ScriptSample>& samples, Field field) {
  std::set<std::decay_t<std::invoke_result_t<Field, const ScriptSample&>>> values;
  for (const ScriptSample& sample : samples) values.insert(std::invoke(field, sample));
  return values;
}

TEST(Sampling, SeveralEventsAndEachFilter) {
  const Daemon daemon({"sampling.events=cpu-clock,page-faults", "sampling.stacks=fp"});
  const std::string name = "n" + std::to_string(getpid());
  Life life({"wait", "cpu", "0", "burn", "50", "name", name, "cpu", "1", "burn", "50"});
  life.Finish();
  const auto read = [&](const Argv& filter) { return PerfScript(SnapshotOfAll(daemon, filter)); };
  const Argv pid = {"--pid", std::to_string(life.pid())};

  using Names = std::set<std::string>;
  const auto all = read({});
  EXPECT_TRUE(std::ranges::is_sorted(all, {}, &ScriptSample::time));
  EXPECT_EQ(Distinct(all, &ScriptSample::event), (Names{"cpu-clock", "page-faults"}));
  EXPECT_EQ(Distinct(read({"--event", "faults"}), &ScriptSample::event), Names{"page-faults"});
  EXPECT_EQ(Distinct(read(pid), &ScriptSample::pid), std::set{life.pid()});
  EXPECT_EQ(Distinct(read({"--comm", name}), &ScriptSample::comm), Names{name});
  EXPECT_EQ(Distinct(read(pid + Argv{"--cpu", "1"}), &ScriptSample::cpu), std::set{1});
  EXPECT_TRUE(Mentions(daemon.Ctl({"snapshot", "--event", "cs"}).err, "sampling.events"));
}

TEST(Sampling, AReloadChangesEventsAndStacksAndKeepsTheBuffer) {
  Daemon daemon;
  Life life({"wait", "burn", "50", "wait", "burn", "50"});
  life.Go();
  ASSERT_TRUE(Eventually([&] { return std::ranges::count(life.child().out(), '\n') == 2; }));
  daemon.dir().Write("profd.toml",
                     "[sampling]\nevents = [\"task-clock\"]\nstacks = \"none\"\nring_memory = \"" +
                         std::to_string(sysconf(_SC_NPROCESSORS_ONLN) * 4) + "MiB\"\n");
  daemon.process().Signal(SIGHUP);
  ASSERT_TRUE(
      Eventually([&] { return daemon.StatusText(".").find("task-clock") != std::string::npos; }));
  life.Finish();

  const auto samples = SamplesOf(PerfScript(SnapshotOfAll(daemon)), life.pid());
  EXPECT_EQ(Phases(samples, life.pid()), std::vector{Phase("life", "life")});
  const auto count = [&](const char* event, bool with_callers) {
    return std::ranges::count_if(samples, [&](const ScriptSample& sample) {
      return sample.event == event && (sample.frames.size() > 1) == with_callers;
    });
  };
  EXPECT_GT(count("cpu-clock", true), 20);
  EXPECT_GT(count("task-clock", false), 20);
  EXPECT_EQ(count("task-clock", true), 0);
}

TEST(Sampling, FramePointerStacksHaveCallersAndKernelNames) {
  const Daemon daemon({"sampling.stacks=fp"});
  Life life({"wait", "burn", "50", "flood", "2000", "remap", "200", "burn", "50"});
  life.Finish();
  const auto samples = SamplesOf(PerfScript(SnapshotOfAll(daemon)), life.pid());
  size_t hot = 0;
  for (const ScriptSample& sample : samples) {
    if (sample.frames[0].symbol == "hot_life")
      hot += sample.frames.size() > 3 && sample.frames[1].symbol == "live";
    for (const ScriptFrame& frame : sample.frames) EXPECT_NE(frame.binary, "[unknown]");
  }
  EXPECT_GT(hot, 50);
  EXPECT_TRUE(
      std::ranges::any_of(samples, [](const auto& sample) { return sample.HasSymbol("do_mmap"); }));
}

TEST(CostLimit, DegradesInOrderDeclaresItAndKeepsWeights) {
  // It gives the daemon work, and has samples from before the first step down.
  const Child steady({WorkloadPath("spin_a"), "300000"});
  const double percent = 0.04 / static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  Daemon daemon({"sampling.max_cpu_percent=" + std::to_string(percent)});
  Life life({"wait", "burn", "600", "wait", "burn", "2000"});
  life.Go();
  ASSERT_TRUE(Eventually([&] { return daemon.StatusNumber(".sampling.frequency") < 999; }));
  ASSERT_TRUE(Eventually([&] { return std::ranges::count(life.child().out(), '\n') == 2; }));
  life.Finish();

  const std::string file = daemon.dir() / "limited.data";
  const std::string summary =
      OutputOf(daemon.Profctl({"snapshot", "--last", "10m", "--json", "-o", file}));
  EXPECT_LT(summary.find("HOLE_CAUSE_SHORTER_STACKS"), summary.find("HOLE_CAUSE_LOWER_FREQUENCY"));
  EXPECT_TRUE(Mentions(summary, "HOLE_CAUSE_LOWER_FREQUENCY"));
  const auto samples = PerfScript(file);
  double weight = 0;
  double variance = 0;
  for (const ScriptSample& sample : SamplesOf(samples, life.pid())) {
    weight += ToSeconds(sample.period);
    variance += ToSeconds(sample.period) * ToSeconds(sample.period);
  }
  EXPECT_GT(Distinct(SamplesOf(samples, steady.pid()), &ScriptSample::period).size(), 1);
  EXPECT_NEAR(weight, 2.6, 0.1 + 4 * std::sqrt(variance));
  EXPECT_EQ(daemon.StatusNumber(".lost_tracking_total"), 0);
}

// What the default allows on a host with two CPUs.
std::string LimitOfTwoCpus() {
  return "sampling.max_cpu_percent=" +
         std::to_string(2 / static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN)));
}

TEST(CostLimit, EndlessNewBinariesCostOnlyTheirOwnUser) {
  const Daemon daemon({"sampling.frequency=199", LimitOfTwoCpus()});
  const TempDir dir;
  const std::string program = dir.Copy(WorkloadPath("life"), "life");
  ASSERT_EQ(chown(dir.path().c_str(), 12345, 12345), 0);
  const Child maker({"setpriv", "--reuid=12345", "--regid=12345", "--clear-groups", "sh", "-c",
                     "while n=$((n + 1)); cp life $n; do ./$n burn 6; done"},
                    dir.path());
  ASSERT_TRUE(Eventually(
      [&] { return daemon.StatusText(".warnings").find("user 12345") != std::string::npos; },
      3 * kMinute));
  EXPECT_TRUE(Eventually(
      [&] { return daemon.StatusText("any(.recent_holes[]; .count == \"12345\")") == "true"; }));

  Life life({"drop", "wait", "burn", "300"}, program);
  life.Finish();
  const auto samples = PerfScript(SnapshotOfAll(daemon, {"--pid", std::to_string(life.pid())}));
  EXPECT_GT(std::ranges::count_if(samples,
                                  [](const ScriptSample& sample) {
                                    return sample.HasSymbol("hot_life") &&
                                           sample.HasSymbol("_start");
                                  }),
            samples.size() * 3 / 4);
}

TEST(CostLimit, AStormOfMappingsDoesNotLowerTheFrequency) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "under a sanitizer, the samples alone cost more than the limit";
#endif
  const Daemon daemon({"sampling.frequency=99", LimitOfTwoCpus()});
  Life life({"drop", "wait", "storm", "4000"});
  life.Finish();
  EXPECT_EQ(daemon.StatusNumber(".sampling.frequency"), 99);
  EXPECT_EQ(daemon.StatusText(".recent_holes").find("LOWER_FREQUENCY"), std::string::npos);
  const auto percent = [&](const std::string& part) {
    return daemon.StatusNumber(".cost.parts[] | select(.name == \"" + part + "\") | .percent");
  };
  EXPECT_GT(percent("tracking"), percent("samples"));
}

TEST(CostLimit, StatusShowsEachPart) {
  const Daemon daemon({"sampling.frequency=99", "sampling.max_cpu_percent=1"});
  const Child steady({WorkloadPath("spin_a"), "300000"});
  EXPECT_TRUE(Eventually([&] {
    return daemon.StatusText("[.cost.parts[] | select(.percent > 0) | .name] | join(\" \")") ==
           "samples tracking history reading";
  }));
  EXPECT_EQ(
      daemon.StatusText(".cost | .unasked_percent - ([.parts[].percent] | add) | fabs < 1e-9"),
      "true");
  EXPECT_TRUE(Mentions(daemon.Ctl({"status"}).out, "limit 1%: samples"));
}

TEST(Hostname, IsThatOfEachMoment) {
  const Daemon daemon({}, {"unshare", "--uts"});  // `env` runs this, and this the daemon.
  const Child steady({WorkloadPath("spin_a"), "300000"});
  const std::string pid = daemon.StatusText(".pid");
  std::vector<Argv> windows;
  for (const char* name : {"first", "second"}) {
    OutputOf({"nsenter", "-t", pid, "--uts", "hostname", name});
    EXPECT_EQ(daemon.StatusText(".host.hostname"), name);
    const std::string since = daemon.StatusText(".now");
    Sleep(200 * kMillisecond);
    windows.push_back({"--since", since, "--until", daemon.StatusText(".now")});
  }
  const auto header = [&](const Argv& window) {
    return OutputOf(Perf(daemon.Snapshot(window), {"report", "--header-only"}));
  };
  EXPECT_TRUE(Mentions(header(windows[0]), "hostname : first"));
  EXPECT_TRUE(Mentions(header(windows[1]), "hostname : second"));
}

}  // namespace
}  // namespace profd::test
