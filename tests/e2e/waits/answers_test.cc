// Amounts of waiting, in every kind of answer.
#include <csignal>
#include <sstream>

#include "stage.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

// The counts of the folded stacks that have the frame; of all if it is empty.
double FoldedSum(const std::string& folded, const std::string& frame = "") {
  double sum = 0;
  for (const std::string_view line : Split(folded, '\n')) {
    if (!frame.empty() && line.find(";" + frame + ";") == line.npos &&
        line.find(";" + frame + " ") == line.npos)
      continue;
    sum += std::stod(std::string(line.substr(line.rfind(' '))));
  }
  return sum;
}

class Ledger : public Stage {
 protected:
  Ledger() : Stage({"waits.frequency=99"}) {}
};

TEST_F(Ledger, AgreesWithTheWorkloadsOwnTimes) {
  const Nanos begin = WallNow();
  Child load({WorkloadPath("wait_ledger"), "16", "6"});
  const Argv workers = {"--pid",     std::to_string(load.pid()), "--comm", "worker", "--since",
                        Epoch(begin)};
  std::map<std::string, double> ledger;
  std::istringstream lines(load.Wait().out);
  for (std::string step; lines >> step;) lines >> ledger[step];
  const double lives = ledger.at("lives");

  ASSERT_GE(std::stoi(Ask(Argv{"top", "--waits", "--idle"} + workers)["top"]["samples_taken"]
                          .get<std::string>()),
            1000);
  const std::string wall =
      Must(ReadFile(daemon_.Snapshot(Argv{"--wall"} + workers, "wall.folded")));
  EXPECT_NEAR(FoldedSum(wall), lives, 0.1 * lives);
  for (const char* step : {"compute", "nap", "watch", "queue_up"}) {
    EXPECT_NEAR(FoldedSum(wall, step), ledger.at(step), 0.05 * lives) << step;
  }
  const std::string waits =
      Must(ReadFile(daemon_.Snapshot(Argv{"--waits"} + workers, "waits.folded")));
  const std::string cpu = Must(ReadFile(daemon_.Snapshot(workers, "cpu.folded")));
  EXPECT_NEAR(FoldedSum(waits) + FoldedSum(cpu) * 1000 / 99, FoldedSum(wall), 20);
}

// Three threads that are stuck among 1,000 that are idle, for a second.
class Stuck : public Stage {
 protected:
  void SetUp() override {
    for (const char* role : {"transfer", "audit", "waiter"})
      AwaitIn(player_[role], "take_the_lock");
    AwaitIdle(player_.pid());
    selection_ = player_.Filter() + Next(kSecond);
  }

  const Player player_{"wait_locks", {"deadlock", "1000"}};
  Argv selection_;
};

TEST_F(Stuck, TopCountsIdleThreadsAndListsTheStuck) {
  const Json top = Ask(Argv{"top", "--waits"} + selection_)["top"];
  EXPECT_EQ(top["rows"][0]["name"], "take_the_lock");
  EXPECT_NEAR(top["total"]["threads"].get<double>(), 3, 0.01);
  EXPECT_EQ(top["idle_threads"], 1001);
  EXPECT_TRUE(Find(top["rows"], "name", "sleeper").is_null());
  EXPECT_TRUE(Mentions(OutputOf(daemon_.Profctl(Argv{"top", "--waits"} + selection_)),
                       "1,001 threads left out as idle"));

  const Json all = Ask(Argv{"top", "--waits", "--idle", "--by", "reason"} + selection_)["top"];
  EXPECT_NEAR(Find(all["rows"], "name", "condition")["self"]["threads"].get<double>(), 1000, 1);
  EXPECT_NEAR(Find(all["rows"], "name", "lock")["self"]["threads"].get<double>(), 3, 0.01);
  EXPECT_EQ(all["idle_threads"], 0);
}

TEST_F(Stuck, PerfAndPprofWeighInNanoseconds) {
  const Argv locks = Argv{"--reason", "lock"} + selection_;
  uint64_t total = 0;
  for (const ScriptSample& sample : PerfScript(daemon_.Snapshot(locks))) {
    EXPECT_EQ(sample.event, "off-cpu");
    EXPECT_TRUE(sample.HasSymbol("take_the_lock"));
    total += sample.period;
  }
  EXPECT_EQ(total, 3 * kSecond);

  const std::string pprof = daemon_.Snapshot(Argv{"--wall"} + selection_, "wall.pb.gz");
  const std::string report = OutputOf({"go", "tool", "pprof", "-top", "-cum", "-unit=ms",
                                       "-nodefraction=0", "-tagfocus=reason=lock", pprof});
  EXPECT_TRUE(Mentions(report, "Type: wall-clock"));
  EXPECT_TRUE(Mentions(report, "accounting for 3000ms"));
  EXPECT_TRUE(Mentions(report, "take_the_lock"));
}

TEST_F(Stuck, CapturesAndBundlesGiveTheSameAnswers) {
  const std::string capture(
      Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + selection_))));
  const std::string bundle = daemon_.Snapshot(selection_, "stuck.tar.zst");
  const Json top = Ask(Argv{"top", "--wall", "--by", "stack"} + selection_)["top"];
  const Json threads = Ask(Argv{"threads", "--at", selection_.back()} + player_.Filter());
  ASSERT_EQ(threads["threads"].size(), 1004);
  for (const Argv& source : {Argv{"--capture", capture}, Argv{"-i", bundle}}) {
    const Json kept_top = Ask(Argv{"top", "--wall", "--by", "stack"} + source)["top"];
    EXPECT_EQ(kept_top["rows"], top["rows"]);
    EXPECT_EQ(kept_top["idle"], top["idle"]);
    const Json kept = Ask(Argv{"threads"} + source);
    EXPECT_EQ(kept["deadlocks"], threads["deadlocks"]);
    ASSERT_EQ(kept["threads"].size(), 1004);
    EXPECT_EQ(kept["threads"][0]["frames"], threads["threads"][0]["frames"]);
    EXPECT_EQ(kept["coverage"]["complete"], true);
  }
}

TEST_F(Stuck, WhatIsKeptWithAReasonIsReadAsWaits) {
  const Argv locks = Argv{"--reason", "lock"} + selection_;
  const std::string capture(Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + locks))));
  const std::string bundle = daemon_.Snapshot(locks, "locks.tar.zst");
  daemon_.Stop(SIGTERM);
  daemon_.Start();
  for (const Argv& source : {Argv{"--capture", capture}, Argv{"-i", bundle}}) {
    EXPECT_NEAR(Ask(Argv{"top"} + source)["top"]["total"]["threads"].get<double>(), 3, 0.01);
  }
  for (const Argv& measure : {Argv{}, Argv{"--waits"}}) {
    const Argv get = Argv{"get", capture, "--format", "folded", "-o", "-"} + measure;
    EXPECT_TRUE(Mentions(OutputOf(daemon_.Profctl(get)), "take_the_lock"));
  }
}

TEST_F(Stuck, AFilterTellsAThreadThatNeverRanFromOneThatIsNotThere) {
  const Argv window(selection_.begin() + 2, selection_.end());
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"top"} + selection_), 0,
                   "existed, but was never sampled on a CPU; it waited (condition, lock, sleep)"));
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"top", "--pid", "4194303"} + window), 0,
                   "the window has no such process"));
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"top", "--reason", "disk"} + selection_), 0,
                   "the rest of the filter has condition, lock, sleep"));
}

using Waits = Stage;

TEST_F(Waits, APoolThatDozesIsIdle) {
  const Player pool("wait_pool", {"dozers", "200"});
  AwaitIdle(pool.pid());
  Sleep(kSecond);
  const Json top = Ask(Argv{"top", "--waits"} + pool.Filter() + Next(kSecond))["top"];
  EXPECT_EQ(top["idle_threads"], 201);
  EXPECT_GT(top["idle"]["threads"].get<double>(), 190);
}

TEST_F(Waits, AClientOfASlowPeerIsNotIdle) {
  const Player client("wait_peers", {"slow_peer", "read"});
  AwaitIn(client["waiter"], "read_the_answer");
  const Json row = Ask(Argv{"top", "--waits"} + client.Filter() + Next(kSecond))["top"]["rows"][0];
  EXPECT_EQ(row["name"], "read_the_answer");
  EXPECT_NEAR(row["self"]["threads"].get<double>(), 1, 0.1);
}

TEST_F(Waits, DiffNamesTheLockThatThreadsBeganToWaitFor) {
  const std::string name = fmt::format("diff{}", getpid());
  const Argv baseline = Next(2 * kSecond);
  const Player stuck(Argv{desk_.Copy(WorkloadPath("wait_locks"), name), "deadlock", "0"});
  AwaitIn(stuck["audit"], "take_the_lock");
  const Json diff = Ask(Argv{"diff", "--waits", "--baseline", baseline[1], "--comm", name} +
                        Next(2 * kSecond))["diff"];
  const Json& change = diff["changes"][0];
  EXPECT_EQ(change["function"], "take_the_lock");
  EXPECT_EQ(change["reason"], "lock");
  EXPECT_NEAR(change["delta"].get<double>(), 3, 0.1);
}

TEST_F(Waits, AnswersSayWhyThereAreNoneAndAReloadTurnsThemOn) {
  daemon_.Stop(SIGTERM);
  daemon_.dir().Write("profd.toml", "waits.frequency = 0\n");
  daemon_.Start();
  const Player stuck("wait_locks", {"mutex", "plain"});
  const Argv window = Next(300 * kMillisecond);
  const std::string why = "waits were not recorded: waits.frequency is 0";
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"top", "--waits", "--strict"} + window), 4, why));
  EXPECT_TRUE(
      Ends(daemon_.Ctl(Argv{"snapshot", "--wall", "-o", desk_ / "out.data"} + window), 0, why));
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"threads"} + stuck.Filter()), 0, why));
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"top", "--strict"} + window), 0));
  EXPECT_EQ(daemon_.StatusText(".waits.absent_reason"), "waits.frequency is 0");

  daemon_.dir().Write("profd.toml", "");
  daemon_.process().Signal(SIGHUP);
  EXPECT_EQ(AwaitIn(stuck["waiter"], "take_the_lock")["holder_tid"], stuck["holder"]);
  EXPECT_EQ(daemon_.StatusText(".waits.recording"), "true");
}

TEST_F(Waits, ALimitLowersTheRateAndKeepsTheWeights) {
  daemon_.Stop(SIGTERM);
  daemon_.Start({"waits.max_cpu_percent=0.0001"});
  const Player stuck("wait_locks", {"mutex", "plain"});
  AwaitIn(stuck["waiter"], "take_the_lock");
  const Argv top = Argv{"top", "--reason", "lock"} + stuck.Filter() + Next(4 * kSecond);
  const Json answer = Ask(top);
  EXPECT_NEAR(answer["top"]["total"]["threads"].get<double>(), 1, 0.01);
  const int passes = std::stoi(answer["coverage"]["wait_passes"].get<std::string>());
  EXPECT_TRUE(passes >= 3 && passes <= 5) << passes;
  EXPECT_TRUE(Ends(daemon_.Ctl(top), 0, "waits sampled as seldom as once a second"));
  EXPECT_TRUE(Mentions(daemon_.Ctl({"status"}).out, "1 pass a second (lowered from 9)"));
}

TEST_F(Waits, StuckThreadsFireATrigger) {
  const Player stuck("wait_locks", {"deadlock", "0"});
  daemon_.dir().Write(
      "profd.toml",
      "[[trigger]]\nname = 'hang'\nwhen = 'blocked'\nabove = 2\nfor = '1s'\nafter = '0s'\n");
  daemon_.process().Signal(SIGHUP);
  Json captures;
  ASSERT_TRUE(Eventually([&] {
    captures = Ask({"list"})["captures"];
    return !captures.empty() && captures[0]["state"] == "STATE_READY";
  }));
  EXPECT_TRUE(Mentions(captures[0].dump(), "threads were stuck on a lock or the disk on the host"));
  EXPECT_GE(daemon_.StatusNumber(".waits.stuck_threads"), 3);
}

TEST_F(Waits, OptionsThatCannotWorkAreRefused) {
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--by", "reason"}), 2, "goes with --waits or --wall"));
  EXPECT_TRUE(
      Ends(daemon_.Ctl({"top", "--reason", "mutex"}), 2, "not one of cpu, throttled, lock"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--waits", "--cpu", "0"}), 2, "--cpu is for CPU samples"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"diff", "--waits", "--wall"}), 2, "cannot go with --wall"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"threads", "--at", "teatime"}), 2, "--at"));
}

}  // namespace
}  // namespace profd::test
