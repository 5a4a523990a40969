// Every sample has the name and binary of its moment, whatever the process went through.

#include <sys/stat.h>
#include <algorithm>

#include <climits>
#include <deque>
#include <filesystem>
#include <map>

#include "lib/base/file.h"
#include "life.h"

namespace profd::test {
namespace {

using Strings = std::vector<std::string>;

struct Case {
  std::string what;
  Argv steps;
  Strings phases;
  std::string program = WorkloadPath("life");
};

std::vector<Case> HardCases(const TempDir& dir) {
  const std::string life = WorkloadPath("life");
  const std::string a = WorkloadPath("fixed_a");
  const std::string b = WorkloadPath("fixed_b");
  const std::string setuid = dir.Copy(b, "setuid/fixed_b");
  std::filesystem::permissions(dir / "setuid", static_cast<std::filesystem::perms>(0755));
  chmod(setuid.c_str(), 04755);
  const std::string odd = dir.Copy(life, "a space\tand \xff\xfe/life");
  std::string deep;
  while (dir.path().size() + deep.size() < PATH_MAX - 140) deep += std::string(100, 'd') + "/";
  deep = dir.Copy(life, deep + "life");

  const Argv work = {"wait", "burn", "40"};
  const Strings plain = {Phase("life", "life")};
  const Strings a_then_b = {Phase("fixed_a", a), Phase("fixed_b", b)};
  return {
      {"a plain process", work, plain},
      {"a child that did not exec", Argv{"fork"} + work, plain},
      {"a worker whose main thread has ended",
       Argv{"hand-over", "name", "worker"} + work,
       {Phase("worker", "life")}},
      {"a process whose helper thread has ended", Argv{"helper"} + work, plain},
      {"a rename",
       work + Argv{"name", "renamed", "burn", "40"},
       {Phase("life", "life"), Phase("renamed", "life")}},
      {"an exec", work + Argv{"exec", b, "burn", "40"}, a_then_b, a},
      {"an exec by a second thread", Argv{"thread"} + work + Argv{"exec", b, "burn", "40"},
       a_then_b, a},
      {"a setuid exec",
       Argv{"drop"} + work + Argv{"exec", setuid, "burn", "40"},
       {Phase("fixed_a", a), Phase("fixed_b", setuid)},
       a},
      {"a setuid program", Argv{"drop", "exec", setuid} + work, {Phase("fixed_b", setuid)}},
      {"odd bytes in the path", work, {Phase("life", odd)}, odd},
      {"a path near PATH_MAX", work, {Phase("life", deep)}, deep},
      {"60,000 mappings", Argv{"map", "60000"} + work, plain},
  };
}

enum class Begun { kBeforeTheDaemon, kAfterTheDaemon, kBeforeTheBuffersStart };

void CheckHardCases(Begun begun) {
  const TempDir dir;
  const std::vector<Case> cases = HardCases(dir);
  std::optional<Daemon> daemon;
  if (begun != Begun::kBeforeTheDaemon) daemon.emplace(Argv{"history.disk=0"});
  std::deque<Life> lives;
  for (const Case& each : cases) lives.emplace_back(each.steps, each.program);
  if (begun == Begun::kBeforeTheDaemon) daemon.emplace(Argv{"history.disk=0"});
  if (begun == Begun::kBeforeTheBuffersStart) {
    const auto reload = [&](const std::string& age) {
      daemon->dir().Write("profd.toml", "buffer.max_age = \"" + age + "\"\n");
      daemon->process().Signal(SIGHUP);
    };
    const std::string set_up = daemon->StatusText(".buffer.newest");
    reload("1s");
    ASSERT_TRUE(Eventually([&] { return daemon->StatusText(".buffer.oldest") > set_up; }));
    reload("15m");
    ASSERT_TRUE(Eventually([&] { return daemon->StatusText(".buffer.max_age") == "900s"; }));
  }
  for (Life& life : lives) life.Finish();

  const auto samples = PerfScript(SnapshotOfAll(*daemon));
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(Phases(samples, lives[i].pid()), cases[i].phases) << cases[i].what;
  }
  EXPECT_EQ(daemon->StatusText("[.lost_tracking_total, .proc_scans_total] | join(\" \")"), "0 1");
}

TEST(HardProcesses, BegunBeforeTheDaemon) { CheckHardCases(Begun::kBeforeTheDaemon); }
TEST(HardProcesses, BegunAfterTheDaemon) { CheckHardCases(Begun::kAfterTheDaemon); }
TEST(HardProcesses, WhoseSetUpWasEvicted) { CheckHardCases(Begun::kBeforeTheBuffersStart); }

TEST(Processes, APidThatIsReusedIsTwoProcesses) {
  const Daemon daemon;
  daemon.AwaitInstrumentedStart();
  const int pid = std::stoi(OutputOf({WorkloadPath("life"), "twins", WorkloadPath("fixed_a"),
                                      WorkloadPath("fixed_b"), "burn", "40"}));
  const std::string file = SnapshotOfAll(daemon, {"--pid", std::to_string(pid)});
  EXPECT_EQ(Phases(PerfScript(file), pid),
            (Strings{Phase("fixed_a", "fixed_a"), Phase("fixed_b", "fixed_b")}));
  const std::string events = OutputOf(Perf(file, {"script", "--show-task-events", "-F", "pid"}));
  EXPECT_EQ(std::ranges::count_if(Split(events, '\n'),
                                  [](auto line) { return line.find("FORK") != line.npos; }),
            2);
}

TEST(Processes, AnExecOnAnUnsampledCpuIsSeen) {
  const Daemon daemon({"sampling.cpus=1"});
  Life life(
      {"cpu", "0", "wait", "burn", "40", "exec", WorkloadPath("fixed_b"), "cpu", "1", "burn", "40"},
      WorkloadPath("fixed_a"));
  life.Finish();
  const auto samples = PerfScript(SnapshotOfAll(daemon));
  EXPECT_EQ(Phases(samples, life.pid()), Strings{Phase("fixed_b", "fixed_b")});
  EXPECT_TRUE(std::ranges::all_of(samples, [](const auto& sample) { return sample.cpu == 1; }));
}

struct Verdict {
  size_t processes = 0;  // That were sampled in their own program.
  Strings wrong;
};

// Judges the user-mode samples of a run of crowd.c. Without `exec_seen`, none is before the exec.
Verdict Judge(const std::string& output, const std::vector<ScriptSample>& samples, bool exec_seen) {
  std::map<int, std::set<std::string>> names;
  for (std::string_view line : Split(output, '\n')) {
    const auto pid = ParseInteger<int>(TakeWord(line));
    if (!pid) continue;
    names[*pid].insert(Trim(line) == "0" ? "fixed_a" : "fixed_b");
    if (exec_seen) names[*pid].insert("crowd");
  }
  Verdict verdict;
  std::set<int> seen;
  for (const ScriptSample& sample : samples) {
    if (!sample.InUserMode() || !names.contains(sample.pid)) continue;
    const auto own = [&](const ScriptFrame& frame) {
      return frame.binary == WorkloadPath(sample.comm);
    };
    const auto right = [&](const ScriptFrame& frame) {
      return own(frame) || InSystemLibrary(frame);
    };
    if (!names[sample.pid].contains(sample.comm) || !std::ranges::all_of(sample.frames, right)) {
      verdict.wrong.push_back(std::to_string(sample.pid) + " " + sample.comm + " " +
                              sample.frames[0].binary);
    } else if (sample.comm != "crowd" && std::ranges::any_of(sample.frames, own)) {
      seen.insert(sample.pid);
    }
  }
  verdict.processes = seen.size();
  return verdict;
}

Argv Crowd(const std::string& mode, int count) {
  return {WorkloadPath("crowd"), mode, std::to_string(count), WorkloadPath("fixed_a"),
          WorkloadPath("fixed_b")};
}

TEST(Processes, TenThousandShortOnesThatHopCpus) {
  const Daemon daemon;
  const double before = daemon.StatusNumber(".processes");
  const std::string file = daemon.dir() / "crowd.data";
  const std::string output = OutputOf(
      daemon.Profctl(Argv{"snapshot", "--only-command", "-o", file, "--"} + Crowd("hop", 10'000)));
  const Verdict verdict = Judge(output, PerfScript(file), true);
  EXPECT_EQ(verdict.wrong, Strings{});
  EXPECT_GT(verdict.processes, 500);
  EXPECT_TRUE(Eventually([&] { return daemon.StatusNumber(".processes") < before + 1500; }));
}

// 200 processes exec just after the scan has read them, and 200 more start after it has listed
// /proc, while it is held at the last process.
Verdict StartDuringTheScan(bool tracking_late) {
  constexpr int kCount = 400;
  Child crowd(Crowd("gate", kCount));
  EXPECT_TRUE(crowd.AwaitOutput("\n"));
  const TempDir dir;
  const std::string held = dir / "held";
  std::jthread release([&] {
    EXPECT_TRUE(Eventually([&] { return std::filesystem::exists(held); }));
    kill(crowd.pid(), SIGUSR1);
    EXPECT_TRUE(Eventually([&] { return std::ranges::count(crowd.out(), 'w') == kCount; }));
    std::filesystem::remove(held);
  });
  const Daemon daemon(
      {}, Argv{"LD_PRELOAD=" + WorkloadPath("libscan_shim.so"), "SHIM_FILE=" + held,
               "SHIM_HOLD_AT=/proc/" + std::to_string(std::stoi(crowd.out().substr(5))) + "/task/",
               tracking_late ? "SHIM_LATE=1" : "SHIM_IN_TIME=1"});
  release.join();
  const std::string since = daemon.StatusText(".buffer.newest");
  kill(crowd.pid(), SIGUSR1);
  const std::string output = crowd.Wait().out;
  EXPECT_EQ(daemon.StatusNumber(".proc_scans_total"), 1);
  return Judge(output, PerfScript(daemon.Snapshot({"--since", since})), false);
}

TEST(MidScan, HundredsOfProcessesAreRecorded) {
  const Verdict verdict = StartDuringTheScan(false);
  EXPECT_EQ(verdict.wrong, Strings{});
  EXPECT_GT(verdict.processes, 380);
}

TEST(MidScan, TheSameCheckFailsIfTrackingIsEnabledLate) {
  EXPECT_GT(StartDuringTheScan(true).wrong.size(), 50);
}

TEST(Loss, IsDeclaredAndRepaired) {
  Daemon daemon({"sampling.ring_memory=auto"});
  Life changer({"wait", "cpu", "0", "flood", "20000", "cpu", "1", "flood", "20000", "exec",
                WorkloadPath("fixed_b"), "name", "changed", "burn", "40", "wait", "burn", "200"},
               WorkloadPath("fixed_a"));
  daemon.StatusText(".");
  daemon.process().Signal(SIGSTOP);
  changer.Go();
  ASSERT_TRUE(Eventually([&] { return std::ranges::count(changer.child().out(), '\n') == 2; }));
  Life newcomer({"cpu", "1", "exec", WorkloadPath("fixed_a"), "wait", "burn", "200"});
  daemon.process().Signal(SIGCONT);
  ASSERT_TRUE(Eventually([&] { return daemon.StatusNumber(".proc_scans_total") >= 2; }));
  changer.Finish();
  newcomer.Finish();

  const std::string file = daemon.dir() / "loss.data";
  const Outcome strict =
      daemon.Ctl({"snapshot", "--last", "10m", "--strict", "--json", "-o", file});
  EXPECT_EQ(strict.status, 4);
  EXPECT_TRUE(Mentions(strict.out, "HOLE_CAUSE_LOST_TRACKING"));
  EXPECT_TRUE(Mentions(strict.out, "HOLE_CAUSE_LOST_SAMPLES"));
  EXPECT_TRUE(Mentions(daemon.StatusText(".recent_holes"), "HOLE_CAUSE_LOST_TRACKING"));
  EXPECT_GT(daemon.StatusNumber(".lost_tracking_total"), 10'000);
  EXPECT_TRUE(Mentions(OutputOf(Perf(file, {"script", "--show-lost-events", "-F", "cpu"})),
                       "PERF_RECORD_LOST"));

  const auto samples = PerfScript(file);
  EXPECT_EQ(Phases(samples, newcomer.pid()), Strings{Phase("fixed_a", "fixed_a")});
  // Samples from the time of the loss may have no name, but never that of the program before.
  const Strings phases = Phases(samples, changer.pid());
  EXPECT_EQ(std::ranges::count(phases, Phase("fixed_a", "fixed_a")), 0);
  ASSERT_FALSE(phases.empty());
  EXPECT_EQ(phases.back(), Phase("changed", "fixed_b"));
}

TEST(Namespaces, APidNamespaceOfItsOwnIsRefused) {
  const TempDir dir;
  const Outcome outcome = RunCommand(
      {"unshare", "--pid", "--fork", "--mount-proc", BuildPath("bin/profd"), "--config",
       dir.Write("profd.toml", ""), "--socket", dir / "socket", "--state-dir", dir / "state"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(Mentions(outcome.err, "pid namespace"));
  EXPECT_TRUE(Mentions(outcome.err, "hostPID"));
}

}  // namespace
}  // namespace profd::test
