// A name is right or absent, and an answer says which names it lacks.
#include <sys/resource.h>

#include "fixture.h"
#include "support/complaint.h"

namespace profd::test {
namespace {

class RightNames : public Symbols {
 protected:
  std::string Renamed(const std::string& program, const std::string& name) {
    OutputOf({"objcopy", "--redefine-sym", "hot_a=hot_b", program, dir_ / name});
    return dir_ / name;
  }

  Outcome Top(const Argv& options = {}) { return daemon_.Ctl(Argv{"top"} + Window() + options); }

  // The samples of those threads, in folded stacks, that have the text in a frame.
  int FoldedCount(const std::string& thread, const std::string& text) {
    int count = 0;
    const std::string folded = Folded();
    for (const std::string_view line : Split(folded, '\n')) {
      if (line.starts_with(thread + ";") && line.find(text, thread.size()) != line.npos) {
        count += ParseInteger<int>(line.substr(line.rfind(' ') + 1)).value_or(0);
      }
    }
    return count;
  }

  void ExpectEverywhere(const std::string& thread, const std::string& name,
                        const std::string& other) {
    EXPECT_GT(FoldedCount(thread, name), kMany) << thread;
    EXPECT_EQ(FoldedCount(thread, other), 0) << thread;
    ExpectOnly(Of(FromBundle(), thread), name, other);
  }

  void Restart() {
    ASSERT_EQ(daemon_.Stop(SIGTERM).status, 0);
    daemon_.Start(settings_);
  }
};

TEST_F(RightNames, ACopyWhoseCodeMovedInTheFileHasThem) {
  BuildSpin("original", "-no-pie");
  OutputOf({"patchelf", "--set-rpath", "/opt/vendor/lib", dir_.Copy(dir_ / "original", "patched")});
  for (const char* name : {"original", "patched"}) RunUntilKnown({dir_ / name});
  for (const char* name : {"original", "patched"}) {
    ExpectEverywhere(name, "hot_a", std::string(name) + "+0x");
    EXPECT_GT(CountWith(Of(FromPlainSnapshot(), name), "hot_a"), kMany) << name;
  }
}

TEST_F(RightNames, AnotherUsersFileWithTheSameBuildIdRenamesNothing) {
  BuildSpin("service", "-g0");
  RunUntilKnown({dir_ / "service"});
  const std::string earlier = Export("earlier.data");
  ASSERT_EQ(chown(Renamed(dir_ / "service", "other").c_str(), 65534, 65534), 0);
  RunUntilKnown({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", dir_ / "other"});
  ExpectEverywhere("service", "hot_a", "hot_b");
  ExpectEverywhere("other", "hot_b", "hot_a");
  const Samples plain = FromPlainSnapshot();
  ExpectOnly(Of(plain, "service"), "hot_a", "hot_b");
  ExpectOnly(Of(plain, "other"), "hot_b", "hot_a");
  ExpectOnly(Of(PerfScript(earlier), "service"), "hot_a", "hot_b");
}

TEST_F(RightNames, PerfsCacheKeepsAnotherFileWithTheSameBuildId) {
  BuildSpin("cached", "-g");
  OutputOf({"env", "HOME=" + daemon_.dir().path(), "perf", "buildid-cache", "-a", dir_ / "cached"});
  RunUntilKnown({Renamed(dir_ / "cached", "sampled")});
  ExpectOnly(FromPlainSnapshot(), "hot_b", "hot_a");
  const std::string id(Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + Window()))));
  ASSERT_EQ(daemon_.Ctl({"get", id, "-o", "got.data"}).status, 0);
  ExpectOnly(PerfScript(daemon_.dir() / "got.data"), "hot_b", "hot_a");
  EXPECT_TRUE(Mentions(OutputOf({"find", daemon_.dir() / ".debug" + dir_ / "cached"}), "/elf"));
}

TEST_F(RightNames, ALocalFileWithTheSamePathAndBuildIdIsNotTakenForTheSampledOne) {
  BuildSpin("app", "-g");
  RunUntilKnown({dir_ / "app"});
  fs::rename(Renamed(dir_ / "app", "next"), dir_ / "app");
  ExpectOnly(FromPlainSnapshot(), "hot_a", "hot_b");
}

TEST_F(RightNames, AStrippedFunctionIsOneRowAtItsFirstByte) {
  BuildSpin("full", "-pie");
  OutputOf({"objcopy", "--strip-all", dir_ / "full", dir_ / "app"});
  RunUntilKnown({dir_ / "app"});
  const std::string symbols = OutputOf({"nm", dir_ / "full"});
  const size_t line = symbols.rfind('\n', symbols.find(" hot_a")) + 1;
  const std::string top = dir_.Write("top.json", Top({"--json"}).out);
  EXPECT_EQ(Jq(top, ".top.rows[0].name"),
            fmt::format("app+{:#x}", std::stoull(symbols.substr(line), nullptr, 16)));
  EXPECT_EQ(Jq(top, ".top.rows[0].self.percent > 60"), "true");
}

TEST_F(RightNames, AReusedAddressInAPerfMapKeepsItsPast) {
  Child jit({WorkloadPath("rejit"), "map"});
  pids_ = {"--pid", std::to_string(jit.pid())};
  ASSERT_TRUE(jit.AwaitOutput("ran first"));
  const int before = FoldedCount("first", "first");
  jit.Signal(SIGUSR1);
  ASSERT_TRUE(jit.AwaitOutput("ran second"));
  EXPECT_EQ(FoldedCount("first", "first"), before);
  // perf itself would take one of the two from the map.
  const Samples plain = FromPlainSnapshot();
  EXPECT_EQ(CountWith(Of(plain, "first"), "second") + CountWith(Of(plain, "second"), "first"), 0);
  jit.Signal(SIGUSR1);
  jit.Wait();
  Restart();
  ExpectEverywhere("first", "first", "second");
  ExpectEverywhere("second", "second", "first");
  EXPECT_FALSE(Mentions(Top().err, "undated"));
}

TEST_F(RightNames, AJitDumpDatesEachFunctionWithoutALookInBetween) {
  Child jit({WorkloadPath("rejit"), "dump"}, dir_.path());
  pids_ = {"--pid", std::to_string(jit.pid())};
  ASSERT_TRUE(jit.AwaitOutput("ran first"));
  jit.Signal(SIGUSR1);
  ASSERT_TRUE(jit.AwaitOutput("ran second"));
  ExpectEverywhere("first", "first", "second");
  ExpectEverywhere("second", "second", "first");
  EXPECT_EQ(FoldedCount("first", "[jit]") + FoldedCount("second", "[jit]"), 0);
}

TEST_F(RightNames, AJitDumpIsReadOnFromTheTableThatACrashLeft) {
  Child jit({WorkloadPath("rejit"), "dump"}, dir_.path());
  pids_ = {"--pid", std::to_string(jit.pid())};
  ASSERT_TRUE(jit.AwaitOutput("ran first"));
  ASSERT_GT(FoldedCount("first", "first"), kMany);
  const std::string symbols = daemon_.state_dir() + "/symbols";
  ASSERT_TRUE(Eventually(
      [&] { return Mentions(OutputOf({"ls", symbols}), fmt::format("-{}-", jit.pid())); }));
  OutputOf({"sh", "-c", R"(mkdir "$1" && cp "$0"/jit-* "$1")", symbols, dir_ / "before"});
  jit.Signal(SIGUSR1);
  ASSERT_TRUE(jit.AwaitOutput("ran second"));
  ASSERT_EQ(daemon_.Stop(SIGTERM).status, 0);
  fs::copy(dir_ / "before", symbols, fs::copy_options::overwrite_existing);
  daemon_.Start(settings_);
  ExpectEverywhere("second", "second", "first");
}

TEST_F(RightNames, NodesJitDumpNamesItsCode) {
  // It buffers the file, and writes the rest as it exits.
  Child node({"node", "--perf-prof", "-e",
              "function hotInNode(n) { let s = 0; while (n--) s = (s + n) % 1009; return s; }"
              "while (process.cpuUsage().user < 1e6) hotInNode(1e5);"},
             dir_.path());
  pids_ = {"--pid", std::to_string(node.pid())};
  ASSERT_EQ(node.Wait().status, 0);
  EXPECT_GT(FoldedCount("node", "hotInNode"), kMany);
}

TEST_F(RightNames, UnnamedJitCodeComesWithTheFlagThatNamesIt) {
  Child node({"node", SourcePath("tests/workloads/symbols/spin.js")});
  ASSERT_TRUE(node.AwaitOutput("warm")) << node.err();
  AwaitSamples(node.pid());
  EXPECT_TRUE(Mentions(Top().err, "--perf-basic-prof"));
  EXPECT_TRUE(Mentions(daemon_.Ctl(Argv{"snapshot"} + Window()).err, "--perf-basic-prof"));
}

TEST_F(RightNames, JcmdNamesASpikeFromBeforeARestartAsUndated) {
  Child java(BuildJavaSpin());
  ASSERT_TRUE(java.AwaitOutput("warm")) << java.err();
  AwaitSamples(java.pid());
  const std::string pid = std::to_string(java.pid());
  pids_.insert(pids_.end(), {"--until", fmt::format("@{:.3f}", ToSeconds(WallNow()))});
  EXPECT_TRUE(Mentions(Top().err, "jcmd " + pid + " Compiler.perfmap"));
  Restart();
  OutputOf({"jcmd", pid, "Compiler.perfmap"});
  EXPECT_GT(FoldedCount("java", "Spin.hotInJava"), kMany);
  EXPECT_TRUE(Mentions(Top().err, "undated"));
  fs::remove("/tmp/perf-" + pid + ".map");
}

TEST_F(RightNames, ThatWereDroppedMakeEveryAnswerIncomplete) {
  BuildSpin("app", "-g0");
  const std::string since = fmt::format("@{:.3f}", ToSeconds(WallNow()));
  RunUntilKnown({dir_ / "app"});
  const Argv window = pids_ + Argv{"--since", since, "--until",
                                   fmt::format("@{:.3f}", ToSeconds(WallNow())), "--strict"};
  ASSERT_EQ(daemon_.Stop(SIGTERM).status, 0);
  fs::remove_all(daemon_.state_dir() + "/symbols");
  daemon_.Start(settings_);
  for (const Argv& command : {Argv{"top"},
                              {"snapshot"},
                              {"snapshot", "-o", "x.tar.zst"},
                              {"snapshot", "-o", "x.pb.gz"},
                              {"snapshot", "--keep"}}) {
    const Outcome outcome = daemon_.Ctl(command + window);
    EXPECT_EQ(outcome.status, 4);
    EXPECT_TRUE(Mentions(outcome.err, "are missing")) << command.back();
  }
  EXPECT_TRUE(Mentions(Top().err, " app: the file could not be read"));
  EXPECT_EQ(Jq(Unpack(daemon_.dir() / "x.tar.zst") + "/manifest.json",
               R"(.coverage.holes | any(.cause == "lost_names"))"),
            "true");
}

TEST_F(RightNames, ALackOfDescriptorsGivesThemOrAnError) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan needs a pipe to check a vptr, and without one calls it invalid";
#endif
  RunUntilKnown({WorkloadPath("spin_a")});
  const int pid = daemon_.process().pid();
  rlimit usual{};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, nullptr, &usual), 0);
  int refused = 0;
  for (int spare = 1; spare <= 6; ++spare) {
    rlimit tight{0, usual.rlim_max};
    for (int free = 0; free < spare; ++tight.rlim_cur) {
      free += fs::is_symlink(fmt::format("/proc/{}/fd/{}", pid, tight.rlim_cur)) ? 0 : 1;
    }
    prlimit(pid, RLIMIT_NOFILE, &tight, nullptr);
    const Outcome top = Top({"--timeout", "20s"});
    prlimit(pid, RLIMIT_NOFILE, &usual, nullptr);
    refused += top.status != 0 ? 1 : 0;
    if (top.status == 0) {
      EXPECT_TRUE(Mentions(top.out, "hot_a")) << spare;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_TRUE(Mentions(Top().out, "hot_a"));
}

}  // namespace
}  // namespace profd::test
