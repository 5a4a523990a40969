#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <set>

#include "e2e/history/queries.h"

namespace profd::test {
namespace {

namespace fs = std::filesystem;

Argv Recent() { return {"snapshot", "--last", "10m"}; }

std::string HoleCauses(const Daemon& daemon, const Argv& window) {
  const Argv command = Argv{"snapshot", "--json", "-o", daemon.dir() / "holes.data"} + window;
  return Jq(daemon, OutputOf(daemon.Profctl(command)),
            R"([.. | .cause? | strings] | unique | join(" "))");
}

std::string Epoch(Nanos wall_time) { return fmt::format("@{:.3f}", ToSeconds(wall_time)); }

TEST(History, ACleanStopLosesNothingAndTheDowntimeIsDeclared) {
  Daemon daemon(Light());
  const std::string since = Epoch(WallNow());
  const Spin spin = SpinAndVanish(daemon);
  EXPECT_EQ(daemon.Stop(SIGTERM).status, 0);
  daemon.Start(Light());
  EXPECT_TRUE(spin.IsWholeIn(daemon, Recent()));
  EXPECT_NE(OutputOf(daemon.Profctl(Argv{"top", "--last", "10m"} + spin.filter)).find("hot_a"),
            std::string::npos);
  EXPECT_NE(HoleCauses(daemon, {"--since", since}).find("NOT_RECORDING"), std::string::npos);
  EXPECT_EQ(daemon.Ctl({"snapshot", "--since", since, "--strict"}).status, 4);
  EXPECT_EQ(OutputOf({"find", daemon.state_dir(), "-perm", "/077"}), "");
}

TEST(History, AKillLosesAtMostTenSeconds) {
  Daemon daemon(Light());
  const Spin spin = SpinAndVanish(daemon);
  Sleep(10 * kSecond);
  daemon.Stop(SIGKILL);
  daemon.Start(Light());
  EXPECT_TRUE(spin.IsWholeIn(daemon, Recent()));
}

TEST(History, WhatHasLeftMemoryComesFromDiskAndDamageCostsOnlyItsTime) {
  const Argv settings = Light({"buffer.max_age=2s"});
  Daemon daemon(settings);
  const Spin spin = SpinAndVanish(daemon);
  const std::string later = std::to_string(WallNow() / kSecond + 1);
  ASSERT_TRUE(Eventually([&] {
    return daemon.StatusText(R"(.buffer.oldest | sub("\\..*"; "Z") | fromdate >= )" + later) ==
           "true";
  }));
  EXPECT_TRUE(spin.IsWholeIn(daemon, Recent()));

  daemon.Stop(SIGTERM);
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(daemon.state_dir() + "/history")) {
    if (entry.path().extension() == ".seg") files.insert(entry.path());
  }
  fs::resize_file(*std::prev(files.end(), 2), 40);
  fs::remove(daemon.state_dir() + "/history/catalog.db");
  daemon.Start(settings);
  EXPECT_TRUE(spin.IsWholeIn(daemon, Recent()));
  EXPECT_NE(HoleCauses(daemon, {"--last", "10m"}).find("DAMAGED"), std::string::npos);
}

TEST(History, AnUnusableDirectoryDegradesVisiblyAndRecovers) {
  const Argv settings = Light({"buffer.max_age=4s"});
  Daemon daemon(settings);
  daemon.Stop(SIGTERM);
  fs::remove_all(daemon.state_dir() + "/history");
  const std::string obstacle = daemon.dir().Write("state/history", "");
  daemon.Start(settings);
  ASSERT_TRUE(Eventually([&] {
    return daemon.StatusText(".history.degraded_reason").find("memory only") != std::string::npos;
  }));
  const Spin spin = SpinAndVanish(daemon);
  fs::remove(obstacle);
  ASSERT_TRUE(
      Eventually([&] { return daemon.StatusText(R"(.history.degraded_reason // "")").empty(); }));
  daemon.Stop(SIGTERM);
  daemon.Start(Light());
  EXPECT_TRUE(spin.IsWholeIn(daemon, Recent()));
}

void ExpectFixtureOpens(const std::string& name) {
  Daemon daemon(Light());
  daemon.Stop(SIGTERM);
  fs::remove_all(daemon.state_dir());
  fs::copy(SourcePath("tests/fixtures/" + name), daemon.state_dir(), fs::copy_options::recursive);
  const Argv settings = Light();
  daemon.Start(settings);

  EXPECT_EQ(Folded(daemon, {"snapshot", "--boot", "-1", "--last", "1m", "--unit", "app"}),
            "app;main;parse 120\napp;main;reply 40\n");
  EXPECT_EQ(Folded(daemon, {"snapshot", "--since", "2017-07-14T02:41:40Z", "--until",
                            "2017-07-14T02:41:41Z"}),
            "app;main;parse 15\napp;main;reply 5\n");
  EXPECT_EQ(HoleCauses(daemon, {"--boot", "-2", "--last", "4s"}), "HOLE_CAUSE_LOST_SAMPLES");
  const Outcome across = daemon.Ctl({"snapshot", "--since", "2017-07-14T00:00:00Z"});
  EXPECT_EQ(across.status, 1);
  EXPECT_NE(across.err.find("profctl snapshot --boot -2 --since"), std::string::npos) << across.err;
  EXPECT_EQ(daemon.process().err().find("rebuilt"), std::string::npos);

  daemon.Stop(SIGTERM);
  fs::remove_all(daemon.state_dir() + "/symbols");
  daemon.Start(settings);
  EXPECT_EQ(Folded(daemon, {"get", "20170714-014140-000001"}),
            "app;main;parse 10\napp;main;reply 10\n");
  ASSERT_TRUE(
      Eventually([&] { return Listed(daemon, R"(all(.state == "STATE_READY"))") == "true"; }));
  EXPECT_EQ(
      Listed(daemon, R"jq(map("\(.trigger) \(.samples) \(.labels.team)") | sort | join(","))jq"),
      "manual 20 db,oom 80 null");
}

TEST(History, TheFirstFormatsStillOpen) { ExpectFixtureOpens("state-v1"); }
TEST(History, TheSecondFormatsStillOpen) { ExpectFixtureOpens("state-v2"); }

// Kills the daemon at random moments while it writes many small segments and makes captures.
TEST(History, KillsLoseNothingAcknowledged) {
  const int rounds = std::getenv("PROFD_FULL_TESTS") != nullptr ? 200 : 5;
  const int seed = testing::UnitTest::GetInstance()->random_seed();
  SCOPED_TRACE(testing::Message() << "GTEST_RANDOM_SEED=" << seed);
  std::mt19937 random(seed);
  // A fast machine makes enough captures for the default limit to evict the first.
  const Argv settings = Light({"buffer.max_age=1s", "captures.disk=1TiB"});
  Daemon daemon(settings);
  const std::string since = Epoch(WallNow());
  std::set<std::string> acknowledged;
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(testing::Message() << "round " << round);
    // Half of the captures are still pending when the daemon dies. The next start ends them.
    Argv keep = {"snapshot", "--keep", "--no-wait", "--last", "200ms"};
    if (round % 2 == 1) keep = keep + Argv{"--after", "300ms"};
    // One with a filter needs few symbols, and so is quick.
    if (round % 8 != 0) keep = keep + Argv{"--pid", std::to_string(getpid())};
    Child keeper(Argv{"sh", "-c", R"(while "$@"; do sleep 0.02; done)", "sh"} +
                 daemon.Profctl(keep));
    // Most rounds have something acknowledged to lose; the others may hit the start-up.
    if (round % 4 != 3) {
      ASSERT_TRUE(Eventually([&] { return !keeper.out().empty(); })) << keeper.err();
    }
    Sleep(std::uniform_int_distribution<Nanos>(0, 150 * kMillisecond)(random));
    const std::string written = daemon.StatusText(".history.newest");
    Sleep(std::uniform_int_distribution<Nanos>(0, 30 * kMillisecond)(random));
    daemon.Stop(SIGKILL);
    const std::string printed = keeper.Wait().out;
    daemon.Start(settings);

    // "Z" would sort a whole second after its fractions.
    const std::string newest = daemon.StatusText(".history.newest");
    if (written != "null") {
      ASSERT_GE(newest.substr(0, newest.find('Z')), written.substr(0, written.find('Z')));
    }
    for (const std::string_view id : Split(printed, '\n')) acknowledged.emplace(id);
  }

  ASSERT_TRUE(Eventually([&] { return daemon.StatusNumber(".captures.pending // 0") == 0; }));
  const std::string ready = Listed(daemon, R"(.[] | select(.state == "STATE_READY") | .id)");
  for (const std::string& id : acknowledged) EXPECT_NE(ready.find(id), std::string::npos) << id;
  for (const std::string_view id : Split(ready, '\n')) {
    const Outcome got = daemon.Ctl({"get", std::string(id), "--format", "folded", "-o", "-"});
    EXPECT_EQ(got.status, 0) << got.err;
    EXPECT_EQ(got.err.find("damaged"), std::string::npos) << got.err;
  }
  EXPECT_EQ(HoleCauses(daemon, {"--since", since}).find("DAMAGED"), std::string::npos);
  EXPECT_EQ(daemon.StatusText(R"(.history.degraded_reason // "")"), "");
  std::cout << rounds << " kills, " << acknowledged.size() << " captures acknowledged\n";
}

// Two earlier boots, an hour apart, in which "app" ran from second 100.
void StartOnTheFixture(Daemon& daemon) {
  daemon.Stop(SIGTERM);
  fs::remove_all(daemon.state_dir());
  fs::copy(SourcePath("tests/fixtures/state-v1"), daemon.state_dir(), fs::copy_options::recursive);
  daemon.Start(Light());
}

TEST(History, ADiffFindsItsBaselineInAnotherBoot) {
  Daemon daemon(Light());
  StartOnTheFixture(daemon);
  const auto diff = [&](const Argv& window, const std::string& query) {
    return Jq(
        daemon,
        OutputOf(daemon.Profctl(Argv{"diff", "--json", "--baseline", "@1500000100"} + window)),
        query);
  };
  EXPECT_EQ(diff({"--boot", "-1", "--last", "4s"},
                 R"([.coverage.boot_id, .diff.baseline_coverage.boot_id, .diff.window.samples,
                     .diff.baseline.samples, (.diff.changes | length)] | join(" "))"),
            "boot-b boot-a 80 80 0");
  // What is gone in this boot still has its names.
  EXPECT_EQ(diff({"--last", "1ms", "--after", "3s", "--unit", "app"},
                 R"(.diff.changes[-1] | [.process, .delta < 0, .call_path[0]] | join(" "))"),
            "app true main");
}

TEST(History, TakingSymbolsWithGrpcurlIsAudited) {
  Daemon daemon(Light());
  StartOnTheFixture(daemon);
  const auto download = [&](const std::string& build_id) {
    return RunCommand({"grpcurl", "-plaintext", "-d", R"({"build_id": ")" + build_id + "\"}",
                       "unix://" + daemon.socket(), "profd.v1.Profiler/DownloadSymbols"});
  };
  const std::string held = ToHex(std::string(20, 'a'));
  const std::string absent = ToHex(std::string(20, 'b'));
  EXPECT_EQ(download(held).status, 0);
  EXPECT_THAT(download(absent).err, testing::HasSubstr("NotFound"));
  EXPECT_THAT(daemon.Stop(SIGTERM).err,
              AllOf(testing::ContainsRegex(
                        "audit: root .uid 0, pid [0-9]+. took the symbols of build ID " + held),
                    Not(testing::HasSubstr(absent))));
}

}  // namespace
}  // namespace profd::test
