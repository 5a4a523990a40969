// One window of a real recording in every format, each read by its real reader.
#include <fmt/core.h>

#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/certificates.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/scene.h"

namespace profd::test {
namespace {

using nlohmann::json;

constexpr const char* kCheapStacks = "sampling.stacks=fp";
constexpr std::string_view kHostileFunction = "</script><img src=x onerror=alert(1)>;f 1";
constexpr std::string_view kHostileProcess = "</script><!--\\x1b";

bool Has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

std::string EpochTime(Nanos wall_time) {
  return fmt::format("@{}.{:03}", wall_time / kSecond, wall_time % kSecond / kMillisecond);
}

// Runs the workload to its end, and returns the options that select it.
Argv Record(const Argv& workload) {
  const Nanos since = WallNow();
  Child child(workload);
  const std::string pid = std::to_string(child.pid());
  EXPECT_EQ(child.Wait().status, 0);
  return {"--since", EpochTime(since), "--until", EpochTime(WallNow() + kMillisecond), "--pid",
          pid};
}

// Symbols are read at low priority, so on a busy machine they come late.
bool AwaitName(const Daemon& daemon, const Argv& selection, std::string_view function) {
  return Eventually([&] { return Has(daemon.Ctl(Argv{"top"} + selection).out, function); });
}

std::string Pprof(const Argv& arguments) {
  return OutputOf(Argv{"go", "tool", "pprof"} + arguments);
}

// The sum of one column of the samples in the output of `pprof -raw`.
uint64_t SumOfValues(std::string_view raw, int column) {
  uint64_t sum = 0;
  raw = raw.substr(raw.find("Samples:"), raw.find("\nLocations") - raw.find("Samples:"));
  for (std::string_view line : Split(raw, '\n')) {
    line = line.substr(0, line.find(':'));
    for (int i = 0; i < column; ++i) TakeWord(line);
    sum += ParseInteger<uint64_t>(TakeWord(line)).value_or(0);
  }
  return sum;
}

std::vector<uint64_t> PeriodsByPerf(const std::string& file) {
  std::vector<uint64_t> periods;
  const std::string script = OutputOf({"perf", "script", "-i", file, "-F", "period"});
  for (const std::string_view line : Split(script, '\n')) {
    periods.push_back(ParseInteger<uint64_t>(Trim(line)).value());
  }
  return periods;
}

std::map<std::string, uint64_t> CountsByThread(const std::string& folded) {
  std::map<std::string, uint64_t> counts;
  for (const std::string_view line : Split(folded, '\n')) {
    counts[std::string(line.substr(0, line.find(';')))] +=
        ParseInteger<uint64_t>(line.substr(line.rfind(' ') + 1)).value();
  }
  return counts;
}

uint64_t SamplesIn(const json& usage) { return std::stoull(usage["samples"].get<std::string>()); }

TEST(Formats, AgreeOnTotalsWithHostileNames) {
  const Daemon daemon({kCheapStacks, "labels.zone=a\"<b"});
  const Argv window = Record({WorkloadPath("hostile_names")});
  ASSERT_TRUE(AwaitName(daemon, window, kHostileFunction));
  const std::vector<uint64_t> periods = PeriodsByPerf(daemon.Snapshot(window));
  const uint64_t samples = periods.size();
  ASSERT_GT(samples, 200);

  const std::string folded = Must(ReadFile(daemon.Snapshot(window, "out.folded")));
  const auto threads = CountsByThread(folded);
  uint64_t sum = 0;
  for (const auto& [thread, count] : threads) sum += count;
  EXPECT_EQ(sum, samples);
  for (const char* thread : {"[a b]", "a\\x3bb", "x) R 1 (", "[unnamed]", "x 5\\x0ay", "\\x1b[2J",
                             "\\xff\"\\", kHostileProcess.data()}) {
    EXPECT_TRUE(threads.contains(thread)) << thread << " is not in\n" << folded;
  }

  const std::string pprof = daemon.Snapshot(window, "out.pb.gz");
  const std::string raw = Pprof({"-raw", pprof});
  EXPECT_TRUE(Has(raw, "samples/count cpu/nanoseconds")) << raw;
  EXPECT_EQ(SumOfValues(raw, 0), samples);
  EXPECT_EQ(SumOfValues(raw, 1), std::accumulate(periods.begin(), periods.end(), uint64_t{0}));
  EXPECT_TRUE(Has(raw, kHostileFunction));
  EXPECT_EQ(SumOfValues(Pprof({"-raw", "-tagfocus=thread=^a;b$", pprof}), 0),
            threads.at("a\\x3bb"));
  for (const char* label : {"process:[</script>", "cgroup:[/", "host:[", "zone:[a\"<b]", "pid:["}) {
    EXPECT_TRUE(Has(raw, label)) << label;
  }

  const json page = json::parse(OutputOf({"node", SourcePath("tests/e2e/page/saved_checks.mjs"),
                                          "describe", daemon.Snapshot(window, "out.html")}));
  EXPECT_EQ(page["samples"], samples);
  EXPECT_EQ(page["process"], kHostileProcess);
  EXPECT_EQ(page["functions"][0], kHostileFunction);
  EXPECT_EQ(page["images"], 0);

  for (const char* by :
       {"function", "process", "cgroup", "binary", "thread", "parent", "user", "stack"}) {
    const Argv top = Argv{"top", "--by", by, "--limit", "2000"} + window;
    const json answer = json::parse(OutputOf(daemon.Profctl(top + Argv{"--json"})))["top"];
    EXPECT_EQ(SamplesIn(answer["total"]), samples);
    sum = 0;
    for (const json& row : answer["rows"]) sum += SamplesIn(row["self"]);
    EXPECT_EQ(sum, samples) << by;
    const std::string text = OutputOf(daemon.Profctl(top));
    EXPECT_TRUE(Has(text, "█") && Has(text, answer["rows"][0]["name"].get<std::string>())) << text;
    EXPECT_FALSE(Has(text, "\x1b"));
  }
}

TEST(Formats, PprofTellsProcessesApartByScriptAndUser) {
  Scene scene;
  scene.PlayExactly({.comm = "python3", .to = kSecond, .details = {33, "www", "api.py"}}, 3);
  scene.PlayExactly({.comm = "python3", .to = kSecond, .pid = 7, .details = {8, "", "mail.py"}}, 5);
  scene.Seal(kSecond);
  const TempDir dir;
  const std::string file = dir.Write("out.pb.gz", scene.Export({ExportFormat::kPprof}));
  EXPECT_EQ(SumOfValues(Pprof({"-raw", "-tagfocus=script=mail.py", file}), 0), 5);
  EXPECT_EQ(SumOfValues(Pprof({"-raw", "-tagfocus=user=www", file}), 0), 3);
}

TEST(Formats, PprofFindsTheInstructionsByMappingAndBuildId) {
  const Daemon daemon({kCheapStacks});
  const std::string program = WorkloadPath("spin_fixed");
  const Argv window = Record({program, "200"});
  ASSERT_TRUE(AwaitName(daemon, window, "hot_a"));
  const std::string pprof = daemon.Snapshot(window, "out.pb.gz");
  const std::string notes = OutputOf({"readelf", "-n", program});
  std::string_view rest = std::string_view(notes).substr(notes.find("Build ID:") + 9);
  const std::string top = Pprof({"-top", pprof});
  EXPECT_TRUE(Has(top, "File: spin_fixed") && Has(top, "Build ID: " + std::string(TakeWord(rest))))
      << top;
  EXPECT_TRUE(Has(top, "Type: cpu") && Has(top, "hot_a")) << top;
  // pprof finds the function in the program's own symbols, and the samples in it by address.
  const std::string listing = Pprof({"-disasm=hot_a", pprof});
  EXPECT_TRUE(Has(listing, "ROUTINE ======================== hot_a")) << listing;
}

TEST(Formats, PprofHasEveryEventAndTheOthersOne) {
  const Daemon daemon({kCheapStacks, "sampling.events=cpu-clock,page-faults"});
  Argv window;
  Argv faults;
  std::vector<uint64_t> periods;
  // The kernel sets the period by the faults of every process, and huge pages leave this one few.
  ASSERT_TRUE(Eventually([&] {
    window = Record({"dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=8"});
    faults = window + Argv{"--event", "page-faults"};
    periods = PeriodsByPerf(daemon.Snapshot(faults));
    return !periods.empty();
  }));
  const std::string raw = Pprof({"-raw", daemon.Snapshot(window, "out.pb.gz")});
  EXPECT_TRUE(Has(raw, "samples/count cpu/nanoseconds[dflt] page-faults/count")) << raw;
  EXPECT_EQ(SumOfValues(raw, 2), std::accumulate(periods.begin(), periods.end(), uint64_t{0}));

  const json top = json::parse(OutputOf(daemon.Profctl(Argv{"top", "--json"} + faults)))["top"];
  EXPECT_EQ(SamplesIn(top["total"]), periods.size());
  EXPECT_GT(top["total"]["per_second"], 0);
  EXPECT_TRUE(Has(OutputOf(daemon.Profctl(Argv{"top"} + faults)), "\npage-faults/s"));
}

TEST(Top, ShowsVitalSignsAndRefusesWhatItCannotAnswer) {
  const Daemon daemon({kCheapStacks, "sampling.frequency=99"});
  EXPECT_TRUE(Eventually([&] { return Has(daemon.Ctl({"top"}).out, "CPU busy"); }));
  EXPECT_EQ(daemon.Ctl({"top", "--last", "1h", "--strict"}).status, 4);
  EXPECT_EQ(daemon.Ctl({"top", "--by", "colour"}).status, 2);
  EXPECT_EQ(daemon.Ctl({"top", "--event", "page-faults"}).status, 2);

  const Outcome young = daemon.Ctl({"diff", "--last", "1h"});
  EXPECT_EQ(young.status, 1);
  EXPECT_TRUE(Has(young.err, "baseline") && Has(young.err, "shorter window")) << young.err;
  const Outcome overlap = daemon.Ctl({"diff", "--last", "10s", "--baseline", "12s ago"});
  EXPECT_EQ(overlap.status, 2);
  EXPECT_TRUE(Has(overlap.err, "overlap")) << overlap.err;
}

TEST(Hosts, AreMergedUnderTheirNamesWhenOneIsDead) {
  CertificateAuthority authority;
  const int ports[] = {ReservePort(), ReservePort(), ReservePort()};
  const Daemon first(authority.ServerSettings(ports[0]) + Argv{kCheapStacks});
  const Daemon second(authority.ServerSettings(ports[1]) + Argv{kCheapStacks});
  // diff's baseline is as long as the window and precedes it, and must have been recorded too.
  const Nanos recording = WallNow();
  Argv window;
  ASSERT_TRUE(Eventually([&] {
    const Nanos since = WallNow();
    window = Record({WorkloadPath("spin_a"), "300"});
    return WallNow() - since + 10 * kMillisecond < since - recording;
  }));
  ASSERT_TRUE(AwaitName(first, window, "hot_a") && AwaitName(second, window, "hot_a"));
  const auto name = [](int port) { return "127.0.0.1:" + std::to_string(port); };
  Argv profctl =
      Argv{BuildPath("bin/profctl")} + authority.ClientOptions(authority.Issue("oncall"));
  for (const int port : ports) profctl = profctl + Argv{"--host", name(port)};
  const auto run = [&](const Argv& arguments) {
    const Outcome outcome = RunCommand(profctl + arguments + window);
    EXPECT_EQ(outcome.status, 5) << outcome.err;
    return outcome.out;
  };

  const auto own_samples = [&](const Daemon& daemon) {
    return PeriodsByPerf(daemon.Snapshot(window)).size();
  };
  const json top = json::parse(run({"top", "--json"}));
  EXPECT_EQ(SamplesIn(top["top"]["total"]), own_samples(first) + own_samples(second));
  EXPECT_EQ(top["top"]["rows"][0]["name"], "hot_a");
  EXPECT_EQ(top["top"]["rows"][0]["hosts"].size(), 2);
  EXPECT_TRUE(top["hosts"][2].contains("error"));
  EXPECT_TRUE(Has(run({"top"}), name(ports[1])));

  const std::string diff = run({"diff"});
  EXPECT_TRUE(Has(diff, "hot_a") && Has(diff, name(ports[0])) && Has(diff, name(ports[1]))) << diff;

  const std::string pprof = first.dir() / "all.pb.gz";
  run({"snapshot", "-o", pprof});
  EXPECT_EQ(SumOfValues(Pprof({"-raw", "-tagfocus=host=" + name(ports[1]), pprof}), 0),
            own_samples(second));
  EXPECT_EQ(CountsByThread(run({"snapshot", "--format", "folded", "-o", "-"})).at(name(ports[0])),
            own_samples(first));
}

TEST(DiffQuiet, PutsAPlantedRegressionFirstAndFindsNoneInASteadyLoad) {
  constexpr Nanos kLength = 2 * kSecond;
  const Daemon daemon({"sampling.stack_bytes=8KiB"});
  Child web({WorkloadPath("mixed_load"), "web"});
  Child search({WorkloadPath("mixed_load"), "search"});
  Child mail({WorkloadPath("mixed_load"), "mail"});
  ASSERT_TRUE(web.AwaitOutput("ready") && search.AwaitOutput("ready") && mail.AwaitOutput("ready"));
  ASSERT_TRUE(AwaitName(daemon, {"--pid", std::to_string(web.pid())}, "render"));
  const Nanos start = WallNow() + 200 * kMillisecond;
  const auto diff = [&](Nanos since) {
    return Argv{"diff",
                "--since",
                EpochTime(since),
                "--until",
                EpochTime(since + kLength),
                "--pid",
                fmt::format("{},{},{}", web.pid(), search.pid(), mail.pid())};
  };

  const Outcome steady = daemon.Ctl(diff(start + kLength));
  EXPECT_EQ(steady.status, 0) << steady.err;
  EXPECT_EQ(steady.out, "");
  EXPECT_TRUE(Has(steady.err, "No change beyond sampling noise")) << steady.err;

  const Nanos planted = WallNow();
  search.Signal(SIGUSR1);
  const Argv regressed = diff(planted - kLength / 4);
  const std::string text = OutputOf(daemon.Profctl(regressed));
  const std::string first = text.substr(0, text.find('\n'));
  EXPECT_TRUE(Has(first, "+") && Has(first, "search  planted_regression (mixed_load)")) << text;
  EXPECT_TRUE(Has(text, "main > serve > check_coupon > planted_regression")) << text;

  for (const Argv& baseline : {Argv{}, Argv{"--baseline", EpochTime(start)}}) {
    const json change = json::parse(
        OutputOf(daemon.Profctl(regressed + baseline + Argv{"--json"})))["diff"]["changes"][0];
    ASSERT_EQ(change.at("function"), "planted_regression") << change;
    const std::string began =
        OutputOf({"date", "+%s%N", "-d", change.at("began").get<std::string>()});
    EXPECT_NEAR(ToSeconds(std::stoll(began) - planted), 0, 0.4);
  }
}

}  // namespace
}  // namespace profd::test
