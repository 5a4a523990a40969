// Stock tools open a snapshot, and agree with it.

#include <algorithm>
#include <cmath>
#include <map>

#include "life.h"

namespace profd::test {
namespace {

// A snapshot with a process older than the daemon, its forked child, and one that has exited.
class Readers : public testing::Test {
 protected:
  Readers() {
    exited_.Finish();
    older_.Go();
    forker_.Go();
    for (Life* life : {&older_, &forker_}) {
      EXPECT_TRUE(Eventually([&] { return std::ranges::count(life->child().out(), '\n') == 2; }));
    }
    const int forked = std::stoi(forker_.child().out().substr(forker_.child().out().rfind(' ')));
    programs_ = {{older_.pid(), "fixed_a"}, {forked, "life"}, {exited_.pid(), "fixed_b"}};
    for (const auto& [pid, name] : programs_)
      filter_ = filter_ + Argv{"--pid", std::to_string(pid)};
    file_ = daemon_.Snapshot(filter_);
  }

  // Compares a reader's "pid binary count" lines, for samples' leaves, with what perf sees.
  void ExpectSameAsPerf(const std::string& reader) {
    const std::string counts =
        OutputOf({"env", "HOME=" + daemon_.dir().path(), "python3",
                  SourcePath("tests/e2e/recording/leaf_counts.py"), reader, file_});
    const auto samples = PerfScript(file_);
    for (const auto& [pid, program] : programs_) {
      const auto own = SamplesOf(samples, pid);
      const auto count = std::ranges::count_if(own, [&](const auto& sample) {
        return sample.frames[0].binary == WorkloadPath(program);
      });
      EXPECT_GT(count, 30);
      const std::string prefix = "\n" + std::to_string(pid) + " ";
      EXPECT_TRUE(Mentions(counts, prefix + program + " " + std::to_string(count) + "\n"));
      EXPECT_TRUE(Mentions(counts, prefix + "all " + std::to_string(own.size()) + "\n"));
    }
  }

  Life older_{{"wait", "burn", "100", "wait"}, WorkloadPath("fixed_a")};
  Life forker_{{"wait", "fork", "burn", "100", "wait"}};
  // perf rightly warns of lost samples, so the rings must outlast a busy machine's delays.
  const Daemon daemon_{
      {"sampling.ring_memory=" + std::to_string(64 * sysconf(_SC_NPROCESSORS_ONLN)) + "MiB"}};
  Life exited_{{"wait", "burn", "100"}, WorkloadPath("fixed_b")};
  std::map<int, std::string> programs_;
  Argv filter_ = {"--last", "10m"};
  std::string file_;
};

std::string WithoutWarning(const Argv& command) {
  const Outcome outcome = RunCommand(command);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  return outcome.out;
}

TEST_F(Readers, PerfReportScriptAndInjectGiveNoWarning) {
  const Argv report = {"report", "--stdio", "--no-inline", "--header"};
  const std::string text = WithoutWarning(Perf(file_, report));
  for (const char* part :
       {"fixed_hot_a", "fixed_hot_b", "hot_life", "cpu-clock", "clockid: monotonic"}) {
    EXPECT_TRUE(Mentions(text, part));
  }
  EXPECT_TRUE(Mentions(WithoutWarning(Perf(file_, {"buildid-list"})), "[kernel.kallsyms]"));
  EXPECT_TRUE(Mentions(WithoutWarning(Perf(file_, report + Argv{"--sort", "cgroup"})), "%  /"));

  const std::string times =
      WithoutWarning(Argv{"env", "TZ=UTC"} + Perf(file_, {"script", "--no-inline", "-F", "+tod"}));
  tm when{};
  ASSERT_NE(strptime(times.c_str() + times.find("] ") + 2, "%F %T", &when), nullptr) << times;
  EXPECT_NEAR(timegm(&when), ToSeconds(WallNow()), 300);

  const std::string copy = daemon_.dir() / "injected.data";
  WithoutWarning(Perf(file_, {"inject", "-o", copy}));
  EXPECT_EQ(PerfScript(copy).size(), PerfScript(file_).size());

  // Of the whole host too, with whatever odd processes it has.
  WithoutWarning(Perf(daemon_.Snapshot({}, "whole.data"), report + Argv{"-g", "none"}));
}

TEST_F(Readers, PerfReadsThePipeFormWithNoWarning) {
  const std::string text =
      WithoutWarning(Argv{"bash", "-o", "pipefail", "-c",
                          R"("$@" 2>/dev/null | HOME=$0 perf report -i - --stdio --no-inline)",
                          daemon_.dir().path()} +
                     daemon_.Profctl(Argv{"snapshot", "-o", "-"} + filter_));
  for (const char* part : {"fixed_hot_a", "fixed_hot_b", "hot_life", "cpu-clock"}) {
    EXPECT_TRUE(Mentions(text, part));
  }
}

TEST_F(Readers, HotspotSeesTheSameSamples) { ExpectSameAsPerf("hotspot"); }
TEST_F(Readers, SamplySeesTheSameSamples) { ExpectSameAsPerf("samply"); }

TEST(BesidePerfRecord, SharesAgreeWithinSamplingError) {
  const Daemon daemon;
  const std::string theirs = daemon.dir() / "perf-record.data";
  const std::string pids =
      OutputOf({"perf", "record", "-a", "-g", "-N", "-B", "-q", "-e", "cpu-clock", "-F", "997",
                "-o", theirs, "--", WorkloadPath("shares")});
  const auto count = [&](const std::string& file) {
    std::map<std::string, double> counts;
    const auto samples = PerfScript(file, {"--comms", "shares"});
    for (const std::string_view pid : Split(pids, '\n')) {
      for (const ScriptSample& sample : SamplesOf(samples, std::stoi(std::string(pid)))) {
        ++counts["all"];
        ++counts["process " + std::string(pid)];
        if (sample.frames[0].symbol.starts_with("hot_")) ++counts[sample.frames[0].symbol];
      }
    }
    return counts;
  };
  auto ours = count(SnapshotOfAll(daemon));
  auto perfs = count(theirs);
  ASSERT_EQ(ours.size(), 7);
  EXPECT_NEAR(ours["all"] / perfs["all"], 1, 0.1);
  for (const auto& [what, samples] : ours) {
    const double share = samples / ours["all"];
    const double error = std::sqrt(share * (1 - share) * (1 / ours["all"] + 1 / perfs["all"]));
    EXPECT_NEAR(share, perfs[what] / perfs["all"], 4 * error) << what;
  }
}

}  // namespace
}  // namespace profd::test
