// profctl and the daemon on this host.
#include <sys/stat.h>
#include <algorithm>

#include <csignal>
#include <optional>

#include "desk.h"
#include "lib/base/units.h"
#include "relay.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

Argv ProfctlAt(const std::string& socket) {
  return {"env", "PROFD_SOCKET=" + socket, "HOME=/nonexistent", BuildPath("bin/profctl")};
}

TEST(Usage, MistakesAreStatusTwoWithTheRemedyAndNoFile) {
  const Desk desk;
  const std::pair<Argv, const char*> mistakes[] = {
      {{}, "name a command"},
      {{"snapshto"}, "the nearest is snapshot"},
      {{"snapshot", "--lats", "5s"}, "the nearest is --last"},
      {{"--last", "5s", "snapshot"}, "goes after a command"},
      {{"snapshot", "--last", "30"}, "needs a unit"},
      {{"snapshot", "--last", "1s", "--last", "2s"}, "given twice"},
      {{"snapshot", "--since", "10m", "ago"}, "quote a value"},
      {{"snapshot", "-o", "--strict"}, "needs its FILE"},
      {{"snapshot", "--format", "svg"}, "not one of perf, pprof"},
      {{"snapshot", "--delay", "1s"}, "goes with -- CMD"},
      {{"snapshot", "--"}, "needs a command"},
      {{"snapshot", "--note", "x"}, "goes with --keep"},
      {{"snapshot", "--keep", "-o", "x"}, "profctl get"},
      {{"snapshot", "--keep", "--label", "x"}, "KEY=VALUE"},
      {{"get"}, "one ID"},
      {{"rm"}, "needs an ID"},
      {{"status", "--timeout", "0"}, "longer than 0"},
      {{"status", "--host", "127.0.0.1"}, "not HOST:PORT"},
      {{"status", "--cert", "x"}, "goes with --host"}};
  for (const auto& [words, remedy] : mistakes) {
    const Outcome outcome = RunCommand(ProfctlAt(desk / "none") + words, desk.path());
    EXPECT_TRUE(Ends(outcome, 2, remedy));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(desk.Files(), Argv());
}

TEST(Usage, EveryCommandHasJsonAndExamplesAndSaysHowToStartAMissingDaemon) {
  const Desk desk;
  UnixSocketAt(desk / "stale", bind);
  for (const Argv& command : {Argv{"status"}, Argv{"snapshot"}, Argv{"top"}, Argv{"diff"},
                              Argv{"list"}, Argv{"get", "1"}, Argv{"rm", "1"}}) {
    const std::string help = OutputOf(ProfctlAt(desk / "none") + Argv{command[0], "--help"});
    EXPECT_TRUE(Mentions(help, "--json"));
    EXPECT_TRUE(Mentions(help.substr(help.find("Examples:")), "profctl " + command[0]));
    for (const char* socket : {"none", "stale"}) {
      EXPECT_TRUE(Ends(RunCommand(ProfctlAt(desk / socket) + command, desk.path()), 3,
                       "systemctl start profd"));
    }
  }
  EXPECT_EQ(desk.Files(), Argv{"stale"});
}

class Local : public testing::Test {
 protected:
  explicit Local(const std::string& frequency = "299")
      : daemon_({"sampling.frequency=" + frequency, "sampling.stacks=fp", "labels.team=core"}) {}

  // Returns the words for a snapshot of it.
  Argv RecordLoad(const std::string& milliseconds = "300") const {
    Child load({WorkloadPath("spin_a"), milliseconds});
    load.Wait();
    return {"snapshot", "--no-buildid-cache", "--last", "10m", "--pid", std::to_string(load.pid())};
  }

  Outcome Ctl(const Argv& words) const { return RunCommand(daemon_.Profctl(words), desk_.path()); }

  Daemon daemon_;
  const Desk desk_;
};

TEST_F(Local, StatusIsForPeopleOrForScripts) {
  const Outcome text = Ctl({"status"});
  EXPECT_TRUE(Ends(text, 0));
  for (const char* part : {"is recording", "Available", "cpu-clock", "lost", "team=core", "Cost"}) {
    EXPECT_TRUE(Mentions(text.out, part));
  }
  EXPECT_EQ(Jq(Ctl({"--json", "status"}).out,
               "[.samples_total, .lost_samples_total, .lost_tracking_total, .proc_scans_total, "
               "(.buffer | .samples, .bytes, .oldest, .newest)] | all(. != null)"),
            "true");
  const std::string into_full_disk = ShellLine(daemon_.Profctl({"status"})) + "> /dev/full";
  EXPECT_TRUE(Ends(RunCommand({"sh", "-c", into_full_disk}), 1, "No space left"));
}

TEST_F(Local, ARefusedUserIsToldWhoMayConnect) {
  const std::string profctl = desk_.Copy(BuildPath("bin/profctl"), "profctl");
  const Argv as_stranger = {"setpriv", "--reuid=54321", "--regid=54321", "--clear-groups",
                            profctl,   "--socket",      daemon_.socket()};
  EXPECT_TRUE(Ends(RunCommand(as_stranger + Argv{"status"}), 3, "only root"));
  EXPECT_TRUE(Ends(RunCommand(as_stranger + Argv{"snapshot"}, desk_.path()), 3, "only root"));
  // A directory that refuses is no reason to blame the daemon.
  EXPECT_TRUE(Ends(Ctl({"snapshot", "-o", "/sys/perf.data"}), 1, "cannot write"));
}

TEST_F(Local, AStoppedDaemonIsUnreachableOnceTheTimeoutPasses) {
  daemon_.process().Signal(SIGSTOP);
  EXPECT_TRUE(Ends(Ctl({"status", "--timeout", "300ms"}), 3, "did not answer within 300ms"));
}

TEST_F(Local, PerfDataIsPrivateAndAnEarlierOneIsKeptUnlessNamed) {
  const Argv snapshot = RecordLoad();
  desk_.Write("perf.data", "earlier");
  const Outcome outcome = Ctl(snapshot + Argv{"--json", "--label", "why=test"});
  ASSERT_TRUE(Ends(outcome, 0, "Wrote perf.data"));
  EXPECT_FALSE(Mentions(outcome.err, "\r"));
  EXPECT_EQ(desk_.Read(Jq(outcome.out, ".earlier_file")), "earlier");
  EXPECT_EQ(Jq(outcome.out, ".sha256 + \"  \" + .file") + "\n",
            OutputOf({"sha256sum", "perf.data"}, desk_.path()));
  EXPECT_EQ(Jq(outcome.out, ".labels | [.team, .why]"), R"(["core","test"])");
  EXPECT_EQ(OutputOf({"stat", "-c%a", desk_ / "perf.data"}), "600\n");

  const Argv files = desk_.Files();
  const std::string again = ShellLine(daemon_.Profctl(snapshot)) + "-o perf.data --json 2>&-";
  const std::string checksum = Jq(OutputOf({"sh", "-c", again}, desk_.path()), ".sha256");
  EXPECT_EQ(checksum, OutputOf({"sha256sum", "perf.data"}, desk_.path()).substr(0, 64));
  EXPECT_EQ(desk_.Files(), files);
  const size_t samples = PerfScript(desk_ / "perf.data").size();
  EXPECT_GT(samples, 0u);
  EXPECT_EQ(Jq(outcome.out, ".samples"), std::to_string(samples));
}

TEST_F(Local, StandardOutputHasTheDataAndNothingElse) {
  const Argv snapshot = RecordLoad() + Argv{"-o", "-", "--json"};
  const Outcome piped = Ctl(snapshot);
  ASSERT_TRUE(Ends(piped, 0, "\"bytes\": \"" + std::to_string(piped.out.size()) + "\""));
  const std::string read = ShellLine(daemon_.Profctl(snapshot)) + "| perf script -i - -F comm";
  EXPECT_TRUE(Mentions(OutputOf({"env", "HOME=" + desk_.path(), "sh", "-c", read}), "spin_a"));
}

TEST_F(Local, ATerminalGetsProgressAndTextButNoBinaryData) {
  const Argv snapshot = daemon_.Profctl(RecordLoad());
  const Outcome refused = RunCommand(OnTerminal(snapshot + Argv{"-o", "-"}));
  EXPECT_EQ(refused.status, 2);
  EXPECT_TRUE(Mentions(refused.out, "binary data to a terminal"));
  EXPECT_TRUE(
      Mentions(OutputOf(OnTerminal(snapshot + Argv{"-o", "-", "--format", "folded"})), "spin_a;"));
  EXPECT_TRUE(Mentions(OutputOf(OnTerminal(snapshot), desk_.path()), "Receiving "));
  EXPECT_FALSE(Mentions(OutputOf(OnTerminal(snapshot + Argv{"-q"}), desk_.path()), "Receiving "));
}

TEST_F(Local, APartlyHeldWindowWarnsOrIsFourAndOneNotHeldIsOne) {
  EXPECT_TRUE(Ends(Ctl({"snapshot", "--no-buildid-cache", "--last", "1h", "-o", "a"}), 0,
                   "only partly covered"));
  EXPECT_TRUE(Ends(Ctl({"snapshot", "--no-buildid-cache", "--last", "1h", "-o", "b", "--strict"}),
                   4, "not recording"));
  EXPECT_TRUE(Ends(Ctl({"snapshot", "--around", "2h ago", "-o", "c"}), 1));
  EXPECT_EQ(desk_.Files(), (Argv{"a", "b"}));
  // A busy machine may overflow a ring now and then.
  EXPECT_TRUE(Eventually([&] {
    const Outcome whole =
        Ctl({"snapshot", "--last", "10ms", "-o", "/dev/null", "--strict", "--no-buildid-cache"});
    return whole.status == 0 && !Mentions(whole.err, "partly");
  }));
}

TEST_F(Local, AfterWaitsAndDoesNotCountTowardTheTimeout) {
  const Nanos asked = WallNow();
  const Outcome outcome =
      Ctl({"snapshot", "--last", "1ms", "--after", "1s", "--json", "--no-buildid-cache"});
  ASSERT_TRUE(Ends(outcome, 0, "Waiting 1s"));
  EXPECT_GE(Must(ParseWallTime(Jq(outcome.out, ".coverage.end"), 0)), asked + 990 * kMillisecond);
  Child waiting(daemon_.Profctl({"snapshot", "--after", "10m", "--timeout", "1ms"}), desk_.path());
  ASSERT_TRUE(waiting.AwaitOutput("Waiting 10m"));
  Sleep(300 * kMillisecond);
  EXPECT_TRUE(waiting.Running());
}

class Interrupted : public Local {
 protected:
  // Past the first chunk, so that part of the file has been written.
  static constexpr size_t kMidway = 300 * kKiB;

  Interrupted() : Local("4999") {}

  void SetUp() override {
    ASSERT_TRUE(Eventually([&] {
      RecordLoad("800");
      return Must(ReadFile(daemon_.Snapshot(snapshot_))).size() > kMidway + 32 * kKiB;
    }));
    // The history has the load, and so high a rate would only slow the rest.
    daemon_.Stop(SIGTERM);
    daemon_.Start({"sampling.frequency=19", "sampling.stacks=fp"});
    desk_.Write("perf.data", "earlier");
  }

  // Its command line, once a relay with the fault is listening.
  Argv Spoiled(const Relay::Fault& fault) {
    const std::string path = daemon_.dir() / ("relay" + std::to_string(++relays_));
    relay_.emplace(path, daemon_.socket(), fault);
    return ProfctlAt(path) + Argv{"snapshot"} + snapshot_;
  }

  bool HasWrittenSome(const Child& profctl) const {
    const std::string descriptors = "/proc/" + std::to_string(profctl.pid()) + "/fd/";
    return std::ranges::any_of(Must(ListDirectory(descriptors)), [&](const std::string& fd) {
      struct stat file{};
      char target[4096] = "";
      return readlink((descriptors + fd).c_str(), target, sizeof(target) - 1) > 0 &&
             std::string_view(target).starts_with(desk_.path()) &&
             stat((descriptors + fd).c_str(), &file) == 0 && file.st_size > 0;
    });
  }

  void ExpectOnlyTheEarlierFile() const {
    EXPECT_EQ(desk_.Files(), Argv{"perf.data"});
    EXPECT_EQ(desk_.Read("perf.data"), "earlier");
  }

  const Argv snapshot_ = {"--no-buildid-cache", "--last", "10m", "--comm", "spin_a"};
  std::optional<Relay> relay_;
  int relays_ = 0;
};

TEST_F(Interrupted, DownloadsLeaveNoPartialFileAndHarmNoEarlierOne) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL, 0}) {
    Child profctl(Spoiled({.stall_after = kMidway}), desk_.path());
    ASSERT_TRUE(Eventually([&] { return HasWrittenSome(profctl); })) << profctl.err();
    if (signal == 0) {
      relay_.reset();
      EXPECT_TRUE(Ends(profctl.Wait(), 3, "lost the connection"));
    } else {
      profctl.Signal(signal);
      EXPECT_TRUE(Ends(profctl.Wait(), 128 + signal));
    }
    ExpectOnlyTheEarlierFile();
  }

  const Argv impatient =
      Spoiled({.stall_after = kMidway}) + Argv{"--timeout", "1s", "-o", "perf.data"};
  EXPECT_TRUE(Mentions(RunCommand(impatient, desk_.path()).err, "within 1s; raise --timeout"));
  ExpectOnlyTheEarlierFile();

  EXPECT_TRUE(Ends(RunCommand(Spoiled({.garble = "spin_a"}), desk_.path()), 1, "checksum"));
  ExpectOnlyTheEarlierFile();
}

TEST_F(Local, AFullDiskLeavesNoPartialFileAndHarmsNoEarlierOne) {
  const std::string snapshot = ShellLine(daemon_.Profctl(RecordLoad()));
  for (const std::string limit : {"size=8k", "nr_inodes=2"}) {
    const Outcome outcome = RunCommand(
        {"unshare", "--mount", "sh", "-c",
         "mount -t tmpfs -o " + limit + " small \"$0\" && cd \"$0\" && echo earlier > perf.data; " +
             snapshot + "; echo $?; " + snapshot + "-o perf.data; echo $?; ls -A; cat perf.data",
         desk_.path()});
    EXPECT_EQ(outcome.out, "1\n1\nperf.data\nearlier\n") << outcome.err;
    EXPECT_TRUE(Mentions(outcome.err, "cannot write perf.data: No space left on device; free"));
  }
}

TEST_F(Local, ACaptureIsKeptListedFetchedAndRemoved) {
  EXPECT_EQ(Jq(Ctl({"list", "--json"}).out, ".captures"), "[]");
  const Argv keep = RecordLoad() + Argv{"--keep",      "--label",           "ticket=7", "--note",
                                        "slow\x1b[2J", "--idempotency-key", "k"};
  const Outcome kept = Ctl(keep);
  ASSERT_TRUE(Ends(kept, 0));
  const std::string id(Trim(kept.out));
  EXPECT_EQ(Jq(Ctl(keep + Argv{"--json"}).out, "[.capture.id, .existed]"), "[\"" + id + "\",true]");
  const std::string pending(Trim(Ctl({"snapshot", "--keep", "--after", "2h", "--no-wait"}).out));
  EXPECT_EQ(desk_.Files(), Argv());

  const std::string table = Ctl({"list"}).out;
  for (const std::string& part : Argv{id, pending, "pending", "ticket=7", "slow\\x1b[2J"}) {
    EXPECT_TRUE(Mentions(table, part));
  }
  EXPECT_EQ(Jq(Ctl({"list", "--json", "--label", "ticket=7"}).out,
               ".captures[] | [.id, .trigger, .labels.ticket, .start < .end] | join(\" \")"),
            id + " manual 7 true");
  EXPECT_EQ(Jq(Ctl({"list", "--json", "--limit", "1"}).out, ".captures | length"), "1");

  EXPECT_TRUE(Ends(Ctl({"get", id, "--no-buildid-cache"}), 0, "Wrote perf.data"));
  EXPECT_TRUE(Ends(Ctl({"get", id, "-o", "a.folded", "--strict"}), 4));
  EXPECT_TRUE(Mentions(desk_.Read("a.folded"), "spin_a;"));

  const Outcome removed = Ctl({"rm", "--json", id, "absent", pending});
  EXPECT_TRUE(Ends(removed, 1, "absent"));
  EXPECT_EQ(Jq(removed.out, "[.removed[].id] | join(\" \")"), id + " " + pending);
  EXPECT_TRUE(Ends(Ctl({"get", id, "-o", "gone"}), 1, id));
  EXPECT_EQ(desk_.Files(), (Argv{"a.folded", "perf.data"}));
}

using FullList = Local;

TEST_F(FullList, FollowsEveryPage) {
  const Argv keep =
      daemon_.Profctl({"snapshot", "--keep", "--no-wait", "-q", "--since",
                       "@" + std::to_string(WallNow() / kSecond + 3000), "--after", "1h"});
  OutputOf({"sh", "-ec", "for i in $(seq 101); do " + ShellLine(keep) + "; done"});
  EXPECT_EQ(Jq(Ctl({"list", "--json"}).out, "[.captures[].id] | unique | length"), "101");
}

}  // namespace
}  // namespace profd::test
