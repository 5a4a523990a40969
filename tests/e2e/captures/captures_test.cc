#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "e2e/history/queries.h"
#include "lib/base/file.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

namespace fs = std::filesystem;

bool Shows(const Daemon& daemon, const std::string& query, const std::string& expected) {
  return Eventually([&] { return Listed(daemon, query) == expected; });
}

void Reload(Daemon& daemon, const std::string& config) {
  daemon.dir().Write("profd.toml", config);
  daemon.process().Signal(SIGHUP);
}

TEST(Captures, OneOutlivesTheHistoryTheSymbolStoreAndItsBinary) {
  Daemon daemon(Light({"labels.region=eu"}));
  const Spin spin = SpinAndVanish(daemon);
  const std::string id = Keep(
      daemon, Argv{"--last", "10m", "--label", "team=db", "--note", "slow replies"} + spin.filter);
  daemon.Stop(SIGKILL);
  fs::remove_all(daemon.state_dir() + "/history");
  fs::remove_all(daemon.state_dir() + "/symbols");
  daemon.Start(Light());

  EXPECT_EQ(
      Listed(daemon, ".[] | [.id, .trigger, .labels.region, .labels.team, .note] | join(\",\")"),
      id + ",manual,eu,db,slow replies");
  EXPECT_EQ(Listed(daemon, ".[0].samples"), std::to_string(spin.samples));
  EXPECT_EQ(Listed(daemon, ".[0].coverage.holes[0].cause"), "HOLE_CAUSE_NOT_RECORDING");
  EXPECT_TRUE(spin.IsWholeIn(daemon, {"get", id}));
  for (const std::string name : {"c.data", "c.pb.gz", "c.html", "c.tar.zst"}) {
    OutputOf(daemon.Profctl({"get", id, "-o", daemon.dir() / name}));
    EXPECT_GT(fs::file_size(daemon.dir() / name), 100);
  }
  const auto samples = PerfScript(daemon.dir() / "c.data");
  EXPECT_EQ(samples.size(), spin.samples);
  EXPECT_EQ(std::ranges::count_if(samples, [](const auto& s) { return s.HasSymbol("hot_a"); }),
            spin.hot_samples);

  OutputOf(daemon.Profctl({"rm", id}));
  EXPECT_EQ(Listed(daemon, "length"), "0");
  EXPECT_EQ(daemon.Ctl({"get", id}).status, 1);
  EXPECT_TRUE(Eventually([&] { return fs::is_empty(daemon.state_dir() + "/captures"); }));
}

TEST(Captures, APendingOneSurvivesAKillWithoutAHistory) {
  const Argv settings = Light({"history.disk=0"});
  Daemon daemon(settings);
  const Spin spin = SpinAndVanish(daemon);
  Child keeper(daemon.Profctl({"snapshot", "--keep", "--last", "10m", "--after", "4s"}));
  ASSERT_TRUE(Shows(daemon, "length", "1"));
  daemon.Stop(SIGKILL);
  daemon.Start(settings);
  ASSERT_TRUE(Shows(daemon, ".[0].state", "STATE_READY"));
  EXPECT_TRUE(spin.IsWholeIn(daemon, {"get", Listed(daemon, ".[0].id")}));
}

TEST(Captures, TheCommandGetsTheBundleAndMetadataWithoutPrivileges) {
  const TempDir out;
  chmod(out.path().c_str(), 0777);
  // Its first attempt fails.
  const std::string script = out.Write("upload", R"sh(
    cd "$(dirname "$0")"
    mkdir tried && exit 1
    test "$1 $2" = "$PROFD_BUNDLE $PROFD_METADATA" && cp "$1" "$2" . && echo "$USER" >user && echo "$1" >path
  )sh");
  chmod(script.c_str(), 0644);
  Daemon daemon(Light({R"(captures.command=["/bin/sh", ")" + script + R"("])"}));
  const std::string id =
      Keep(daemon, Argv{"--last", "10m", "--note", "a \"note\""} + SpinAndVanish(daemon).filter);
  ASSERT_TRUE(Shows(daemon, ".[0].command.state", "STATE_SUCCEEDED")) << Listed(daemon, ".");
  EXPECT_EQ(Listed(daemon, ".[0].command.attempts"), "2");
  EXPECT_EQ(Must(ReadFile(out / "user")), "profd-command\n");
  EXPECT_FALSE(fs::exists(Trim(Must(ReadFile(out / "path")))));
  EXPECT_EQ(OutputOf({"jq", "-r", ".id, .note, .cause, .samples > 20", out / (id + ".json")}),
            id + "\na \"note\"\nmanual\ntrue\n");
  OutputOf({"tar", "xf", id + ".tar.zst"}, out.path());
  EXPECT_NE(OutputOf({"perf", "--buildid-dir", ".debug", "script", "--no-inline", "-f", "-i",
                      "perf.data"},
                     out.path())
                .find("hot_a"),
            std::string::npos);
}

TEST(Captures, AServiceThatRunsAsNobodyCannotReadTheCommandsBundle) {
  const TempDir out;
  chmod(out.path().c_str(), 0777);
  const std::string script = out.Write("hold", R"sh(
    cd "$(dirname "$0")"
    exec 7<"$PROFD_BUNDLE"
    echo "$$ $PROFD_BUNDLE" >partial && mv partial holding && exec sleep 1000
  )sh");
  chmod(script.c_str(), 0644);
  const Daemon daemon(Light({R"(captures.command=["/bin/sh", ")" + script + R"("])"}));
  Keep(daemon, Argv{"--last", "10m"} + SpinAndVanish(daemon).filter);
  ASSERT_TRUE(Eventually([&] { return fs::exists(out / "holding"); })) << Listed(daemon, ".");
  const std::string holding = Must(ReadFile(out / "holding"));
  const auto words = Split(Trim(holding), ' ');
  const std::string process = "/proc/" + std::string(words.at(0));
  const std::string bundle(words.at(1));

  // The kernel's check for the last three is that for ptrace.
  for (const std::string& path :
       {bundle, process + "/fd/7", process + "/root" + bundle, process + "/environ"}) {
    const auto read_as = [&](const std::string& id) {
      return RunCommand({"setpriv", "--reuid=" + id, "--regid=" + id, "--clear-groups", "env",
                         "LC_ALL=C", "head", "-c1", path});
    };
    EXPECT_EQ(read_as("2107000001").status, 0) << path;
    EXPECT_NE(read_as("65534").err.find("Permission denied"), std::string::npos) << path;
  }
}

TEST(Captures, TheLogSaysWhatWasDeletedAndWhy) {
  Daemon daemon(Light({"buffer.max_age=1s"}));
  const std::string id = Keep(daemon, Argv{"--last", "10m"} + SpinAndVanish(daemon).filter);
  Reload(daemon, "captures.max_age = \"1s\"\nhistory.max_age = \"2s\"");
  const auto logs = [&](const std::string& start, const std::string& end) {
    return Eventually([&] {
      const std::string log = daemon.process().err();
      return std::ranges::any_of(Split(log, '\n'), [&](std::string_view line) {
        return line.find(start) != line.npos && line.ends_with(end);
      });
    });
  };
  EXPECT_TRUE(logs("captures: evicted " + id, "captures.max_age (1s) was reached"));
  EXPECT_TRUE(logs("history: deleted ", "history.max_age (2s) was reached"));
}

TEST(Triggers, OneAddedByAReloadFiresOnceAndCoolsDownAcrossARestart) {
  Daemon daemon(Light());
  const Spin spin = SpinAndVanish(daemon);
  const Child load({"nice", WorkloadPath("spin_a"), "100000"});
  Reload(daemon, R"(
    [[trigger]]
    name = "busy"
    when = "cpu"
    above = 0.1
    for = "1s"
    before = "10m"
    after = "1s"
    cooldown = "1h"

    [[trigger]]
    name = "absent"
    when = "cpu"
    cgroup = "/no-such-cgroup"
  )");
  ASSERT_TRUE(Shows(daemon, ".[0].state", "STATE_READY"));
  EXPECT_EQ(Listed(daemon, ".[0].trigger"), "busy");
  EXPECT_TRUE(Listed(daemon, ".[0].reason").starts_with("CPU use on the host was"));
  EXPECT_TRUE(spin.IsWholeIn(daemon, {"get", Listed(daemon, ".[0].id")}));
  EXPECT_NE(daemon.StatusText(".triggers[1].unsupported_reason").find("cgroup"), std::string::npos);

  daemon.Stop(SIGTERM);
  daemon.Start(Light());
  ASSERT_TRUE(Eventually([&] { return daemon.StatusNumber(".triggers[0].value // 0") > 0.1; }));
  EXPECT_EQ(daemon.StatusNumber(".triggers[0].fired_total // 0"), 0);
  EXPECT_EQ(Listed(daemon, "length"), "1");
  Reload(daemon, "");
  EXPECT_TRUE(Eventually([&] { return daemon.StatusNumber(".triggers | length") == 0; }));
}

TEST(Triggers, PressureIsMeasuredOrReportedAsUnsupported) {
  const Daemon daemon(
      Light({R"(trigger=[{name = "stall", when = "io_pressure", above = 99, for = "1h"}])"}));
  if (ReadFile("/proc/pressure/io").ok()) {
    EXPECT_TRUE(Eventually([&] { return daemon.StatusText(".triggers[0].value") != "null"; }));
  } else {
    EXPECT_NE(daemon.StatusText(".triggers[0].unsupported_reason").find("psi=1"),
              std::string::npos);
  }
}

}  // namespace
}  // namespace profd::test
