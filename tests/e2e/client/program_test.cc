// profctl snapshot -- CMD.
#include <algorithm>
#include <csignal>

#include "desk.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

using Samples = std::vector<ScriptSample>;

Samples Named(Samples samples, const std::string& comm) {
  std::erase_if(samples, [&](const ScriptSample& sample) { return sample.comm != comm; });
  return samples;
}

class Program : public testing::Test {
 protected:
  explicit Program(const std::string& frequency = "199")
      : daemon_({"sampling.frequency=" + frequency, "sampling.stacks=fp"}) {}

  Argv Snapshot(const Argv& words) const {
    return daemon_.Profctl(Argv{"snapshot", "--no-buildid-cache"} + words);
  }
  Outcome Profile(const Argv& words) const { return RunCommand(Snapshot(words), desk_.path()); }
  Samples Written() const { return PerfScript(desk_ / "perf.data"); }

  // Under a name that no other test's processes have.
  std::string Spinner(const std::string& name) const {
    return daemon_.dir().Copy(WorkloadPath("spin_a"), name);
  }

  static std::string Unique(const std::string& name) { return name + std::to_string(getpid()); }

  Daemon daemon_;
  const Desk desk_;
};

class CloselySampledProgram : public Program {
 protected:
  CloselySampledProgram() : Program("999") {}
};

TEST_F(CloselySampledProgram, StartsAtTheExecAndLeavesOutTheLaunchersPreparation) {
  // Searching this PATH keeps the child busy between its release and its exec.
  std::string path = "PATH=";
  for (int i = 0; i < 20'000; ++i) path += "./a:";
  const std::string name = Unique("late");
  Spinner(name);
  const Argv profctl = Snapshot({"--", name, "200"});
  ASSERT_TRUE(Ends(RunCommand(Argv{"env", path + daemon_.dir().path()} +
                                  Argv(profctl.begin() + 1, profctl.end()),
                              desk_.path()),
                   0));
  const Samples window = Written();
  ASSERT_FALSE(Named(window, name).empty());
  const int pid = Named(window, name).front().pid;
  const Samples life = PerfScript(
      daemon_.Snapshot({"--no-buildid-cache", "--last", "10m", "--pid", std::to_string(pid)}));
  const Samples preparation = Named(life, "profctl");
  ASSERT_FALSE(preparation.empty());
  EXPECT_TRUE(Named(SamplesOf(window, pid), "profctl").empty());
  for (const ScriptSample& sample : window) ASSERT_GT(sample.time, preparation.back().time);
  const auto in_user_mode = [](const Samples& samples) {
    return std::ranges::count_if(samples, &ScriptSample::InUserMode);
  };
  EXPECT_EQ(in_user_mode(Named(window, name)), in_user_mode(Named(life, name)));
}

TEST_F(Program, DelaySkipsTheFirstPart) {
  const std::string name = Unique("delayed");
  const std::string spinner = Spinner(name);
  const Nanos launched = MonotonicNow();
  ASSERT_TRUE(Ends(Profile({"--delay", "400ms", "--", spinner, "700"}), 0));
  const Samples window = Named(Written(), name);
  ASSERT_FALSE(window.empty());
  EXPECT_GE(window.front().time, launched + 400 * kMillisecond);
  EXPECT_TRUE(Ends(Profile({"--delay", "1h", "--", "true"}), 125, "leaves nothing"));
}

TEST_F(Program, CoversTheWholeSystemOrOnlyTheCommandAndItsDescendants) {
  const Child bystander({WorkloadPath("spin_b"), "200000"});
  ASSERT_TRUE(bystander.AwaitOutput("ready"));
  const std::string name = Unique("orphan");
  // The pipe makes the shell wait for a grandchild whose parent is gone.
  const Argv command = {"--", "sh", "-c", "(" + Spinner(name) + " 300 &) | cat"};
  ASSERT_TRUE(Ends(Profile(command), 0));
  EXPECT_FALSE(SamplesOf(Written(), bystander.pid()).empty());

  ASSERT_TRUE(Ends(Profile(Argv{"--only-command"} + command), 0));
  const Samples samples = Written();
  EXPECT_FALSE(Named(samples, name).empty());
  for (const ScriptSample& sample : samples) {
    ASSERT_TRUE(sample.comm == name || sample.comm == "sh" || sample.comm == "cat") << sample.comm;
  }
}

TEST_F(Program, GivesItsStatusOrThoseOfEnv) {
  EXPECT_TRUE(Ends(Profile({"--", "no-such-program"}), 127, "cannot run no-such-program"));
  EXPECT_TRUE(Ends(Profile({"--", daemon_.config_file()}), 126, "Permission denied"));
  // Whatever profctl can foresee stops it before the command runs.
  const Argv touch = {"--", "touch", "ran"};
  EXPECT_TRUE(Ends(Profile(Argv{"-o", "absent/a"} + touch), 125, "cannot write absent/a"));
  EXPECT_TRUE(Ends(Profile(Argv{"--last", "5s"} + touch), 125, "cannot go with -- CMD"));
  EXPECT_EQ(desk_.Files(), Argv());

  EXPECT_TRUE(Ends(Profile({"-o", "a", "--", "sh", "-c", "exit 3"}), 3, "Wrote a"));
  EXPECT_TRUE(Ends(Profile({"-o", "b", "--", "sh", "-c", "kill -9 $$"}), 137, "Wrote b"));
  daemon_.Stop(SIGTERM);
  EXPECT_TRUE(Ends(Profile(touch), 125, "not running"));
  EXPECT_EQ(desk_.Files(), (Argv{"a", "b"}));
}

TEST_F(Program, RunsAsItWouldAlone) {
  // Not the higher ones, two of which belong to glibc.
  const Argv standard_signals = {"sed", "-nE", "s/^(SigBlk|SigIgn):.*(.{7})$/\\1 \\2/p",
                                 "/proc/self/status"};
  for (const Argv& command : {standard_signals, Argv{"ls", "/proc/self/fd"},
                              Argv{"printf", "%s|", "", "a b", "--json", "--", "--help"}}) {
    EXPECT_EQ(Profile(Argv{"--"} + command).out, OutputOf(command));
  }
  const std::string piped = "echo typed | " + ShellLine(Snapshot({"--", "cat"}));
  EXPECT_EQ(OutputOf({"sh", "-c", piped}, desk_.path()), "typed\n");
}

TEST_F(Program, WritesToStandardErrorWhenStandardOutputCarriesTheResult) {
  for (const Argv& option : {Argv{"--json"}, Argv{"--keep"}, Argv{"-o", "-"}}) {
    const Outcome outcome = Profile(option + Argv{"--comm", "echo", "--", "echo", "chatter"});
    EXPECT_TRUE(Ends(outcome, 0, "chatter"));
    EXPECT_FALSE(Mentions(outcome.out, "chatter"));
    EXPECT_NE(outcome.out, "");
  }
}

TEST_F(Program, CanBeKeptAsACapture) {
  const std::string name = Unique("kept");
  const Outcome kept = Profile({"--keep", "--", Spinner(name), "200"});
  ASSERT_TRUE(Ends(kept, 0, "Kept as"));
  OutputOf(daemon_.Profctl({"get", kept.out, "--no-buildid-cache"}), desk_.path());
  EXPECT_FALSE(Named(Written(), name).empty());
}

TEST_F(Program, CtrlCAtATerminalEndsItAndTheSnapshotIsStillWritten) {
  const std::string name = Unique("endless");
  const std::string script = daemon_.dir().Write(
      "run.sh", Spinner(name) + " 100; : > started; exec " + daemon_.dir() / name + " 200000");
  const std::string terminal = daemon_.dir().Write(
      "terminal.sh", "exec " + ShellLine(Snapshot({"--only-command", "--", "sh", script})));
  const Outcome outcome =
      RunCommand({"sh", "-c",
                  "(until [ -e started ]; do sleep 0.05; done; printf '\\003'; "
                  "until [ -e ended ]; do sleep 0.05; done) | "
                  "(SHELL=/bin/sh script -qec \". $0\" /dev/null; echo status $?; : > ended)",
                  terminal},
                 desk_.path());
  EXPECT_TRUE(Mentions(outcome.out, "status 130"));
  EXPECT_FALSE(Named(Written(), name).empty());
}

TEST_F(Program, ASignalToProfctlIsPassedOnAndASecondKills) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Child profctl(Snapshot({"--", WorkloadPath("spin_a"), "200000"}), desk_.path());
    ASSERT_TRUE(profctl.AwaitOutput("ready"));
    profctl.Signal(signal);
    EXPECT_TRUE(Ends(profctl.Wait(), 128 + signal, "Wrote perf.data"));
  }
  Child profctl(Snapshot({"--", "sh", "-c", "trap '' INT; echo ready; exec sleep 500"}),
                desk_.path());
  ASSERT_TRUE(profctl.AwaitOutput("ready"));
  profctl.Signal(SIGINT);
  ASSERT_TRUE(profctl.AwaitOutput("Interrupt again"));
  Sleep(600 * kMillisecond);  // Sooner, it would count as the same one.
  profctl.Signal(SIGINT);
  EXPECT_TRUE(Ends(profctl.Wait(), 128 + SIGKILL, "Wrote perf.data"));
}

}  // namespace
}  // namespace profd::test
