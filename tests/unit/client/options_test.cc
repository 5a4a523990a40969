// From typed words to requests and file names.
#include <gtest/gtest.h>

#include "client/command_line.h"
#include "client/commands.h"
#include "client/coverage.h"
#include "client/destination.h"
#include "client/fleet.h"
#include "client/receiver.h"
#include "client/selection.h"
#include "lib/base/proto_time.h"
#include "lib/base/units.h"
#include "support/check.h"
#include "support/child.h"
#include "support/complaint.h"
#include "support/paths.h"

namespace profd::client {
namespace {

using test::Argv;
using test::Complains;
using test::Mentions;
using test::Must;

constexpr Nanos kNow = 1772375530 * kSecond;  // 14:32:10 UTC.

Arguments Typed(Argv words) {
  words.insert(words.begin(), "snapshot");
  return Must(ParseCommandLine({SnapshotCommand()}, SessionOptions(), words)).arguments;
}

// Its start and end, in seconds from now.
std::pair<Nanos, Nanos> SpanOf(const Argv& words, bool absolute = false) {
  const v1::Window window = Must(ParseWindow(Typed(words), kNow, absolute));
  EXPECT_FALSE(window.has_last() || window.has_after());
  return {(NanosOf(window.since()) - kNow) / kSecond, (NanosOf(window.until()) - kNow) / kSecond};
}

TEST(CommandLine, KeepsValuesAndTheProgramAsTyped) {
  const Arguments arguments =
      Typed({"--comm", "[a,b]", "--comm=x y", "-o", "-", "--", "ls", "--json", "--", "-l"});
  EXPECT_EQ(arguments.All("--comm"), (Argv{"[a,b]", "x y"}));
  EXPECT_EQ(arguments.Text("--output"), "-");
  EXPECT_EQ(arguments.program, (Argv{"ls", "--json", "--", "-l"}));
  EXPECT_FALSE(arguments.Has("--json"));
}

TEST(Windows, OfOneHostAreLeftToItsOwnClock) {
  EXPECT_EQ(Must(ParseWindow(Typed({}), kNow, false)).ShortDebugString(), "last { seconds: 30 }");
  EXPECT_EQ(
      Must(ParseWindow(Typed({"--last", "1m", "--after", "5s"}), kNow, false)).ShortDebugString(),
      "last { seconds: 60 } after { seconds: 5 }");
}

TEST(Windows, OfManyHostsAreFixedTimesUnlessInAnEarlierBoot) {
  EXPECT_EQ(SpanOf({"--last", "1m", "--after", "5s"}, true), std::pair(-60L, 5L));
  EXPECT_EQ(SpanOf({"--since", "10m ago"}, true), std::pair(-600L, 0L));
  EXPECT_EQ(
      Must(ParseWindow(Typed({"--boot", "-1", "--last", "5m"}), kNow, true)).ShortDebugString(),
      "last { seconds: 300 } boot: -1");
}

TEST(Windows, CanBeGivenByTheirMiddleOrTheirEnds) {
  EXPECT_EQ(SpanOf({"--around", "5m ago"}), std::pair(-330L, -270L));
  EXPECT_EQ(SpanOf({"--around", "5m ago", "--span", "10s"}), std::pair(-305L, -295L));
  EXPECT_EQ(SpanOf({"--last", "10s", "--until", "1m ago"}), std::pair(-70L, -60L));
  EXPECT_EQ(SpanOf({"--since", "14:30Z", "--until", "14:31Z"}), std::pair(-130L, -70L));
  EXPECT_EQ(SpanOf({"--since", "14:30Z", "--until", "14:35Z"}), std::pair(-130L, 170L));
}

TEST(Windows, ThatMakeNoSenseAreRefused) {
  const std::pair<Argv, const char*> mistakes[] = {
      {{"--last", "0s"}, "longer than 0"},
      {{"--last", "1m", "--since", "14:00"}, "cannot go with --since"},
      {{"--around", "14:00", "--last", "1m"}, "--span"},
      {{"--span", "1m"}, "goes with --around"},
      {{"--until", "14:00"}, "needs --since"},
      {{"--since", "14:31Z", "--until", "14:30Z"}, "is not after"},
      {{"--since", "10m ago", "--until", "20m ago"}, "is not after"},
      {{"--since", "2030-01-01"}, "in the future"},
      {{"--boot", "1"}, "--boot"}};
  for (const auto& [words, complaint] : mistakes) {
    EXPECT_TRUE(Complains(ParseWindow(Typed(words), kNow, false), complaint));
  }
}

TEST(Filters, TakeWhatOtherToolsPrint) {
  const auto filter = ParseFilter(Typed({"--pid", "1,2", "--pid", "3 4\n5", "--comm", "a\xff",
                                         "--cgroup", "/sys/fs/cgroup/a.slice/", "--container",
                                         "containerd://abc", "--cpu", "0-1,8", "--event", "CS"}));
  EXPECT_EQ(Must(filter).ShortDebugString(),
            R"(pids: 1 pids: 2 pids: 3 pids: 4 pids: 5 comms: "a\\xff" cgroups: "/a.slice" )"
            R"(containers: "abc" cpus: 0 cpus: 1 cpus: 8 events: "context-switches")");
}

TEST(Filters, SplitUsersAtCommasButNotFunctions) {
  const auto filter = ParseFilter(
      Typed({"--tid", "8,9", "--user", "www,0", "--function", "map<int, int>::*", "--no-kernel"}));
  EXPECT_EQ(Must(filter).ShortDebugString(),
            R"(tids: 8 tids: 9 users: "www" users: "0" functions: "map<int, int>::*" )"
            "no_kernel: true");
}

TEST(Filters, NeverTakeAnEmptyValueForEverything) {
  for (const char* option : {"--pid", "--cgroup", "--unit", "--container", "--cpu", "--event",
                             "--tid", "--user", "--function"}) {
    EXPECT_TRUE(Complains(ParseFilter(Typed({option, ""})), "is empty")) << option;
  }
  EXPECT_TRUE(Complains(ParseFilter(Typed({"--pid", "nginx"})), "--comm"));
}

TEST(Destinations, FollowTheExtensionUnlessToldOtherwise) {
  const std::tuple<Argv, const char*, v1::Format> cases[] = {
      {{}, "perf.data", v1::FORMAT_PERF},
      {{"-o", "a.old"}, "a.old", v1::FORMAT_PERF},
      {{"-o", "a.txt", "--format", "perf"}, "a.txt", v1::FORMAT_PERF},
      {{"-o", "a.pprof"}, "a.pprof", v1::FORMAT_PPROF},
      {{"-o", "a.htm"}, "a.htm", v1::FORMAT_HTML},
      {{"-o", "a.pb.gz"}, "a.pb.gz", v1::FORMAT_PPROF},
      {{"-o", "a.folded"}, "a.folded", v1::FORMAT_FOLDED},
      {{"-o", "A.HTML"}, "A.HTML", v1::FORMAT_HTML},
      {{"-o", "a.tar.zst"}, "a.tar.zst", v1::FORMAT_BUNDLE},
      {{"-o", "a.html", "--format", "folded"}, "a.html", v1::FORMAT_FOLDED},
      {{"--format", "html"}, "perf.html", v1::FORMAT_HTML},
      {{"-o", "."}, "./perf.data", v1::FORMAT_PERF},
      {{"-o", "-"}, "-", v1::FORMAT_PERF_PIPE}};
  for (const auto& [words, path, format] : cases) {
    const Destination destination = Must(ChooseDestination(Typed(words), false));
    EXPECT_EQ(destination.path, path);
    EXPECT_EQ(destination.format, format) << path;
  }
}

TEST(Destinations, ThatNameAnotherFormatAreRefused) {
  for (const char* name : {"x.svg", "X.PNG", "x.json", "x.txt", "x.tar.gz", "perf.data.zst"}) {
    EXPECT_TRUE(Complains(ChooseDestination(Typed({"-o", name}), false), "--format")) << name;
  }
}

TEST(Destinations, OfManyHostsAreAFileEachOrAMerge) {
  const std::tuple<Argv, const char*, bool> cases[] = {
      {{}, "perf.web1_7443.data", false},
      {{"-o", "a.tar.zst"}, "a.web1_7443.tar.zst", false},
      {{"-o", "a"}, "a.web1_7443", false},
      {{"-o", "{host}.folded"}, "web1_7443.folded", false},
      {{"-o", "out/", "--format", "pprof"}, "out/perf.web1_7443.pb.gz", false},
      {{"-o", "all.pb.gz"}, "all.pb.gz", true},
      {{"-o", "-", "--format", "folded"}, "-", true}};
  for (const auto& [words, path, merged] : cases) {
    const Destination destination = Must(ChooseDestination(Typed(words), true));
    EXPECT_EQ(destination.PathFor("web1:7443"), path);
    EXPECT_EQ(destination.merged, merged) << path;
  }
  EXPECT_TRUE(Complains(ChooseDestination(Typed({"-o", "-"}), true), "only pprof and folded"));
}

TEST(HostsFiles, MayHaveAnotherEncodingOnlyInComments) {
  const test::TempDir dir;
  const auto targets = [&](std::string_view text) {
    return ChooseTargets(Typed({"--hosts-file", dir.Write("hosts", text)}));
  };
  EXPECT_EQ(Must(targets("# Z\xfcrich\nweb1:1\n")).at(0).name, "web1:1");
  EXPECT_TRUE(Complains(targets("z\xfcrich:1\n"), "hosts:1"));
}

TEST(HostsFiles, MayHaveCommentsRepeatsAndWindowsLineEnds) {
  const test::TempDir dir;
  const std::string file =
      dir.Write("hosts", "\ufeff# Web\r\nweb1:1 # first\r\n\r\n\tWEB1:1, [::1]:2\r\nweb3:3");
  Argv names;
  for (const Target& target : Must(ChooseTargets(Typed({"--hosts-file", file, "--host", "a:4"})))) {
    names.push_back(target.name);
  }
  EXPECT_EQ(names, (Argv{"a:4", "web1:1", "[::1]:2", "web3:3"}));
  EXPECT_TRUE(Complains(ChooseTargets(Typed({"--hosts-file", dir.Write("bad", "a:1\n\nweb2\n")})),
                        "bad:3: \"web2\" is not HOST:PORT"));
  EXPECT_TRUE(
      Complains(ChooseTargets(Typed({"--hosts-file", dir.Write("none", "# a:1")})), "no host"));
}

TEST(ExitStatus, OfManyHostsTellsSomeFromAll) {
  const HostOutcome whole;
  const HostOutcome partial{.complete = false};
  const HostOutcome dead{.status = Error{Code::kUnavailable}};
  const HostOutcome empty{.status = Error{Code::kOutOfRange}};
  EXPECT_EQ(ExitStatusOf({whole, partial}, false), 0);
  EXPECT_EQ(ExitStatusOf({whole, partial}, true), 4);
  EXPECT_EQ(ExitStatusOf({partial, dead}, true), 5);
  EXPECT_EQ(ExitStatusOf({dead, dead}, false), 3);
  EXPECT_EQ(ExitStatusOf({dead, empty}, false), 1);
}

TEST(Downloads, AreWholeOnlyWithAMatchingSummary) {
  const auto receive = [](const std::string& chunk, bool with_summary) {
    StringSink sink;
    Receiver receiver(sink);
    v1::SnapshotResponse response;
    response.set_chunk(chunk);
    Must(receiver.Accept(response));
    response.mutable_summary()->set_bytes(3);
    response.mutable_summary()->set_sha256(
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    if (with_summary) Must(receiver.Accept(response));
    return receiver.Finish();
  };
  EXPECT_TRUE(receive("abc", true).ok());
  EXPECT_TRUE(Complains(receive("abc", false), "before its summary"));
  EXPECT_TRUE(Complains(receive("ab", true), "2 bytes arrived"));
  EXPECT_TRUE(Complains(receive("abd", true), "checksum"));
}

TEST(Holes, AreAddedUpByCauseAndEveryCauseHasWords) {
  v1::Coverage coverage;
  for (const int cpu : {3, 2}) {
    v1::Hole& hole = *coverage.add_holes();
    hole.set_cause(v1::HOLE_CAUSE_LOST_SAMPLES);
    hole.set_cpu(cpu);
    hole.set_count(600);
  }
  const Argv lines = DescribeHoles(coverage.holes());
  ASSERT_EQ(lines.size(), 1u);
  EXPECT_TRUE(Mentions(lines[0], "1,200 samples lost"));
  EXPECT_TRUE(Mentions(lines[0], "CPU 2-3"));
  for (int cause = 1; cause <= v1::HoleCause_MAX; ++cause) {
    coverage.clear_holes();
    coverage.add_holes()->set_cause(static_cast<v1::HoleCause>(cause));
    EXPECT_FALSE(Mentions(DescribeHoles(coverage.holes()).at(0), "does not know"));
  }
}

TEST(Tables, AlignByCharacterAndEscapeWhatATerminalWouldObey) {
  EXPECT_EQ(FormatTable({{"é", "1"}, {"\x1b", "a\nb"}}), "é     1\n\\x1b  a\\x0ab\n");
}

}  // namespace
}  // namespace profd::client
