// `profctl ui` in a browser, on what a daemon records of real workloads.
#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "e2e/client/desk.h"
#include "e2e/page/stage.h"
#include "support/certificates.h"

namespace profd::test {
namespace {

const Argv kCheap = {"sampling.frequency=99"};

std::string Check(const std::string& check, const Daemon& daemon, const Argv& options = {}) {
  const Ui ui(daemon, options);
  return OutputOf(CheckCommand("live_checks.mjs", check, ui.address(), daemon));
}

// Runs it, and returns the options that select it. Names come late on a busy machine.
Argv Record(const Daemon& daemon, const Argv& workload, const std::string& function) {
  const Nanos begin = WallNow() / kSecond;
  Child load(workload);
  load.Wait();
  const Argv options = {"--since", fmt::format("@{}", begin),
                        "--until", fmt::format("@{}", WallNow() / kSecond + 1),
                        "--pid",   std::to_string(load.pid())};
  EXPECT_TRUE(Eventually(
      [&] { return Contains(daemon.Ctl(Argv{"top", "--json"} + options).out, function); }));
  return options;
}

TEST(LivePage, QuietLeadsFromTheOpeningViewToALocksHolder) {
  const Daemon daemon(kCheap);
  OutputOf({WorkloadPath("demo_load")});
  Check("convoy", daemon);
}

TEST(LivePage, QuietLeadsFromTheOpeningViewToASpikesFunction) {
  const Daemon daemon(kCheap);
  std::this_thread::sleep_for(std::chrono::seconds(10));
  OutputOf({WorkloadPath("spin_a"), "5000"});
  Check("spike", daemon);
}

TEST(LivePage, KeepsHostileNamesAsText) {
  const Daemon daemon({"sampling.stacks=fp"});
  Check("hostileNames", daemon, Record(daemon, {WorkloadPath("hostile_names")}, "onerror"));
}

TEST(LivePage, ShowsAnEventThatIsNoClock) {
  const Daemon daemon({"sampling.stacks=fp", "sampling.events=cpu-clock,page-faults"});
  const Argv faulting = {
      "python3", "-c",
      "import mmap\nfor _ in range(4000): mmap.mmap(-1, 1 << 18).write(bytes(1 << 18))"};
  Check("nonClockEvent", daemon, Record(daemon, faulting, "python"));
}

TEST(LivePage, DownloadsEachFormatFromEachSource) {
  CertificateAuthority authority;
  const int port = ReservePort();
  const Daemon daemon(authority.ServerSettings(port) + kCheap);
  const Argv load = Record(daemon, {WorkloadPath("spin_a"), "1000"}, "hot_a");
  const std::string capture = Jq(
      OutputOf(daemon.Profctl(Argv{"snapshot", "--keep", "--json"} + load)), ".. | .id? // empty");
  EXPECT_EQ(Check("downloads", daemon, {"--capture", capture}), "kept\n");
  EXPECT_EQ(Check("downloads", daemon, {"-i", daemon.Snapshot(load, "kept.tar.zst")}), "kept\n");
  const Ui remote(Argv{BuildPath("bin/profctl"), "ui", "--no-browser", "--host",
                       fmt::format("127.0.0.1:{}", port)} +
                  authority.ClientOptions(authority.Issue("oncall")) + load);
  EXPECT_EQ(OutputOf(CheckCommand("live_checks.mjs", "downloads", remote.address(), daemon)),
            "live\n");
}

TEST(LivePage, KeepsTheSelectionAsACapture) {
  const Daemon daemon(kCheap);
  Check("keep", daemon, Record(daemon, {WorkloadPath("spin_a"), "1000"}, "hot_a"));
}

TEST(LivePage, QuietFollowsThePresentThroughARestartOfTheDaemon) {
  Daemon daemon(kCheap);
  const Ui ui(daemon, {});
  Child check(CheckCommand("live_checks.mjs", "followsAndRecovers", ui.address(), daemon));
  ASSERT_TRUE(check.AwaitOutput("start the load")) << check.err();
  OutputOf({WorkloadPath("spin_a"), "1500"});
  ASSERT_TRUE(check.AwaitOutput("stop the daemon")) << check.err();
  daemon.Stop(SIGTERM);
  ASSERT_TRUE(check.AwaitOutput("start the daemon")) << check.err();
  daemon.Start(kCheap);
  EXPECT_EQ(check.Wait().status, 0) << check.err();
}

TEST(LivePage, CancelsASupersededQuery) {
  Daemon daemon(kCheap);
  const Ui ui(daemon, {});
  Child check(Argv{"env", "PAUSED=" + daemon.dir() / "paused"} +
              CheckCommand("live_checks.mjs", "cancelsSuperseded", ui.address(), daemon));
  ASSERT_TRUE(check.AwaitOutput("pause the daemon")) << check.err();
  daemon.process().Signal(SIGSTOP);
  daemon.dir().Write("paused", "");
  EXPECT_EQ(check.Wait().status, 0) << check.err();
}

TEST(LivePage, ShowsNoWaitAsCpuTime) {
  Daemon daemon;
  const std::string bundle =
      daemon.Snapshot(Stage(daemon, PlayShop) + Argv{"--reason", "lock"}, "lock.tar.zst");
  Check("keptWithReason", daemon, {"-i", bundle});
}

TEST(LivePage, QuietFillsInAViewThatEndsInTheFuture) {
  const Daemon daemon(kCheap);
  Ui ui(daemon, {"--around", "now", "--span", "4m"});
  Child check(CheckCommand("live_checks.mjs", "fillsIn", ui.address(), daemon));
  ASSERT_TRUE(check.AwaitOutput("start the load")) << check.err();
  OutputOf({WorkloadPath("spin_a"), "1000"});
  EXPECT_EQ(check.Wait().status, 0) << check.err();
  EXPECT_FALSE(Contains(ui.process().err(), "Waiting"));
}

TEST(LivePage, OpensOnSummariesOfALongHistory) {
  Daemon daemon;
  Stage(daemon, PlayShop, 70);
  Check("longHistory", daemon);
}

}  // namespace
}  // namespace profd::test
