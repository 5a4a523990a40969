// Names that outlive their binaries, as stock perf and the daemon's own outputs show them.
#include "fixture.h"

namespace profd::test {
namespace {

TEST_F(Symbols, BundleNamesReplacedContainedAndJittedCodeAfterAllAreGone) {
  const std::string app = dir_.Copy(WorkloadPath("spin_a"), "app");
  fs::create_symlink("app", dir_ / "old");
  fs::create_symlink("app", dir_ / "new");
  RunUntilKnown({dir_ / "old"},
                [&] { fs::rename(dir_.Copy(WorkloadPath("spin_b"), "next"), app); });
  RunUntilKnown({dir_ / "new"});
  fs::remove(app);
  RunUntilKnown(Container(WorkloadPath("spin_a"), "one"));
  RunUntilKnown(Container(WorkloadPath("spin_b"), "two"));
  for (const std::string memory : {"anonymous", "memfd"}) {
    Child jit(Container(WorkloadPath("jit"), memory) + Argv{"JS:*" + memory, "1000000", memory});
    ASSERT_TRUE(jit.AwaitOutput("code at")) << jit.err();
    AwaitSamples(jit.pid());
  }
  ASSERT_EQ(daemon_.Stop(SIGTERM).status, 0);
  daemon_.Start(settings_);

  const std::string folder = Unpack(Export("b.tar.zst"));
  const Samples samples = PerfScript(folder + "/perf.data");
  ExpectOnly(Of(samples, "old"), "hot_a", "hot_b");
  ExpectOnly(Of(samples, "new"), "hot_b", "hot_a");
  ExpectOnly(Of(samples, "one"), "hot_a", "hot_b");
  ExpectOnly(Of(samples, "two"), "hot_b", "hot_a");
  ExpectOnly(Of(samples, "anonymous"), "JS:*anonymous", "JS:*memfd");
  ExpectOnly(Of(samples, "memfd"), "JS:*memfd", "JS:*anonymous");

  const std::string report = OutputOf(
      {"env", "HOME=/nonexistent", "perf", "--buildid-dir", ".debug", "report", "--stdio"}, folder);
  const std::string folded = Folded();
  for (const char* name : {"hot_a", "hot_b", "JS:*anonymous", "JS:*memfd"}) {
    EXPECT_NE(report.find(name), std::string::npos) << name;
    EXPECT_NE(folded.find(name), std::string::npos) << name;
  }
  EXPECT_GT(fs::file_size(folder + "/report.html"), 1000);
  const std::string manifest = folder + "/manifest.json";
  EXPECT_EQ(Jq(manifest, ".samples"), std::to_string(samples.size()));
  EXPECT_EQ(
      Jq(manifest, "[.binaries[] | select(.path == \"/tmp/app\") | .build_id] | unique | length"),
      "3");
  const std::string files = Jq(manifest, ".binaries[].file");
  for (const std::string_view file : Split(files, '\n')) {
    EXPECT_TRUE(fs::is_regular_file(folder + "/" + std::string(file))) << file;
  }
}

TEST_F(Symbols, BundleNamesTheKernelAndTheVdsoForAUserWhoCannotReadThem) {
  Child load({"perl", "-MTime::HiRes=time", "-e", "while (1) { time for 1..20; getppid }"});
  AwaitSamples(load.pid());
  ASSERT_TRUE(Eventually([&] {
    const std::string folded = Folded();
    return folded.find("__vdso_") != std::string::npos &&
           folded.find("do_syscall_64") != std::string::npos;
  }));
  const std::string folder = Unpack(Export("b.tar.zst"));
  OutputOf({"chown", "-R", "65534", folder});
  const auto script = [&] {
    return OutputOf(
        {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "HOME=/nonexistent",
         "perf", "--buildid-dir", ".debug", "script", "-F", "ip,sym,dso"},
        folder);
  };
  EXPECT_NE(script().find("do_syscall_64 ([kernel.kallsyms])"), std::string::npos);

  // perf could also have taken these names from this machine.
  OutputOf({"sh", "-c",
            "sed -i s/do_syscall_64/from_a_bundle/ .debug/*kernel*/*/kallsyms && "
            "sed -i s/__vdso_/bundled/g .debug/.build-id/*/*/vdso"},
           folder);
  const std::string edited = script();
  EXPECT_NE(edited.find("from_a_bundle"), std::string::npos);
  EXPECT_NE(edited.find("bundled"), std::string::npos);
}

TEST_F(Symbols, PlainSnapshotFillsTheCacheUnlessToldNotTo) {
  RunUntilKnown(Container(WorkloadPath("spin_a"), "one"));
  RunUntilKnown(Container(WorkloadPath("spin_b"), "two"));
  const Samples bare = PerfScript(Export("bare.data", {"--no-buildid-cache"}));
  EXPECT_GT(bare.size(), kMany);
  EXPECT_EQ(CountWith(bare, "hot_"), 0);
  fs::remove_all(daemon_.dir() / ".debug");

  const Samples samples = FromPlainSnapshot();
  ExpectOnly(Of(samples, "one"), "hot_a", "hot_b");
  ExpectOnly(Of(samples, "two"), "hot_b", "hot_a");
  // perf can go on using the cache.
  const std::string home = "HOME=" + daemon_.dir().path();
  const Outcome added =
      RunCommand({"env", home, "perf", "buildid-cache", "-a", WorkloadPath("spin_a")});
  EXPECT_EQ(added.status, 0);
  EXPECT_EQ(added.err, "");
  ExpectOnly(Of(FromPlainSnapshot(), "one"), "hot_a", "hot_b");
}

TEST_F(Symbols, CacheFollowsPerfsConfigurationAndItsFailureIsOnlyAWarning) {
  RunUntilKnown(Container(WorkloadPath("spin_a"), "one"));
  daemon_.dir().Write(".perfconfig", "[buildid]\n\tdir = " + dir_ / "elsewhere" + " # moved\n");
  EXPECT_GT(CountWith(FromPlainSnapshot(), "hot_a"), kMany);
  EXPECT_TRUE(fs::exists(dir_ / "elsewhere/.build-id"));

  daemon_.dir().Write(".perfconfig", "[buildid]\ndir = " + dir_.Write("a file", "") + "/cache\n");
  const Outcome outcome = daemon_.Ctl(Argv{"snapshot", "-o", "x.data"} + Window());
  EXPECT_EQ(outcome.status, 0);
  EXPECT_NE(outcome.err.find("build-id cache"), std::string::npos) << outcome.err;
}

TEST_F(Symbols, CacheKeepsTheLineNumbersOfALocalFile) {
  BuildSpin("app", "-g");
  RunUntilKnown({dir_ / "app"});
  const std::string file = Export("plain.data");
  fs::remove(dir_ / "app");
  const std::string report =
      OutputOf(Perf(file, {"report", "--stdio", "--no-children", "-g", "none", "--sort", "srcline",
                           "--symbols", "hot_a"}));
  EXPECT_NE(report.find("spin.c:"), std::string::npos) << report;
}

TEST_F(Symbols, CacheLeavesRoomForADebugFileInstalledLater) {
  BuildSpin("full", "-g");
  OutputOf({"objcopy", "--strip-all", "--add-gnu-debuglink", dir_ / "full", dir_ / "full",
            dir_ / "app"});
  fs::rename(dir_ / "full", dir_ / "hidden");
  RunUntilKnown({dir_ / "app"});
  const std::string file = Export("plain.data");
  EXPECT_EQ(CountWith(PerfScript(file), "hot_a"), 0);
  EXPECT_EQ(
      OutputOf({"find", daemon_.dir() / ".debug" + dir_ / "app", "-type", "f", "-printf", "%f"}),
      "elf");
  fs::rename(dir_ / "hidden", dir_ / "full");
  EXPECT_GT(CountWith(PerfScript(file), "hot_a"), kMany);
}

TEST_F(Symbols, SymbolsThatAStrippedLocalFileHasAreNotDownloaded) {
  BuildSpin("app", "-rdynamic");
  OutputOf({"strip", "--strip-all", dir_ / "app"});
  RunUntilKnown({dir_ / "app"});
  EXPECT_GT(CountWith(FromPlainSnapshot(), "hot_a"), kMany);
  const std::string notes = OutputOf({"readelf", "-n", dir_ / "app"});
  const std::string build_id = notes.substr(notes.find("Build ID: ") + 10, 32);
  const std::string log = daemon_.Stop(SIGTERM).err;
  EXPECT_NE(log.find("took a snapshot"), std::string::npos) << log;
  EXPECT_EQ(log.find(build_id), std::string::npos) << log;
}

TEST_F(Symbols, FilesWithoutABuildIdEachKeepTheirNames) {
  for (const std::string letter : {"a", "b"}) {
    OutputOf({"objcopy", "--remove-section=.note.gnu.build-id", WorkloadPath("spin_" + letter),
              dir_ / letter});
    RunUntilKnown(Container(dir_ / letter, letter));
    fs::remove(dir_ / letter);
  }
  for (const Samples& samples : {FromBundle(), FromPlainSnapshot()}) {
    ExpectOnly(Of(samples, "a"), "hot_a", "hot_b");
    ExpectOnly(Of(samples, "b"), "hot_b", "hot_a");
  }
}

TEST_F(Symbols, StrippedFileShowsOffsetsUntilItsTwinRuns) {
  BuildSpin("twin", "-g0");
  OutputOf({"objcopy", "--strip-all", dir_ / "twin", dir_ / "stripped"});
  RunUntilKnown(Container(dir_ / "stripped", "stripped"));
  EXPECT_NE(Folded().find(";app+0x"), std::string::npos);
  EXPECT_EQ(CountWith(FromPlainSnapshot(), "hot_a"), 0);

  RunUntilKnown(Container(dir_ / "twin", "twin"));
  EXPECT_EQ(Folded().find(";app+0x"), std::string::npos);
  EXPECT_GT(CountWith(Of(FromPlainSnapshot(), "stripped"), "hot_a"), kMany);
}

TEST_F(Symbols, FindsADebugFileInAnotherRoot) {
  BuildSpin("full", "-static");
  const std::string notes = OutputOf({"readelf", "-n", dir_ / "full"});
  const std::string id = notes.substr(notes.find("Build ID: ") + 10, 32);
  const std::string debug_file = dir_.Write(
      fmt::format("root/usr/lib/debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2)), "");
  OutputOf({"objcopy", "--only-keep-debug", dir_ / "full", debug_file});
  OutputOf({"objcopy", "--strip-all", dir_ / "full", dir_ / "root/app"});
  fs::remove(dir_ / "full");
  RunUntilKnown({"chroot", dir_ / "root", "/app"});
  fs::remove_all(dir_ / "root");
  EXPECT_GT(CountWith(FromBundle(), "hot_a"), kMany);
}

TEST_F(Symbols, NamesStrippedGo) {
  OutputOf({"env", "GOCACHE=" + BuildPath("go-cache"), "GOFLAGS=", "go", "build", "-ldflags=-s -w",
            "-o", dir_ / "gopher", SourcePath("tests/workloads/symbols/spin.go")});
  Child go({dir_ / "gopher"});
  AwaitSamples(go.pid());
  fs::remove(dir_ / "gopher");
  EXPECT_GT(CountWith(FromBundle(), "main.hotInGo"), kMany);
  EXPECT_GT(CountWith(FromPlainSnapshot(), "main.hotInGo"), kMany);
}

TEST_F(Symbols, NamesNodesCompiledFunctions) {
  {
    const std::string script = Must(ReadFile(SourcePath("tests/workloads/symbols/spin.js")));
    Child node(Sandboxed({"env", "-C", "/tmp", "node", "--perf-basic-prof", "-e", script}));
    ASSERT_TRUE(node.AwaitOutput("warm")) << node.err();
    AwaitSamples(node.pid());
  }
  EXPECT_GT(CountWith(FromBundle(), "hotInNode"), kMany);
  EXPECT_NE(Folded().find("v8::internal::"), std::string::npos);
}

TEST_F(Symbols, NamesJavaMethodsFromAMapWrittenAfterTheFact) {
  {
    Child java(BuildJavaSpin());
    ASSERT_TRUE(java.AwaitOutput("warm")) << java.err();
    AwaitSamples(java.pid());
    EXPECT_NE(Folded().find("[jit]+0x"), std::string::npos);
    const std::string pid = std::to_string(java.pid());
    OutputOf({"jcmd", pid, "Compiler.perfmap"});
    java.Signal(SIGTERM);
    java.Wait();
    EXPECT_NE(Folded().find("Spin.hotInJava"), std::string::npos);
    fs::remove("/tmp/perf-" + pid + ".map");
  }
  const Samples samples = FromBundle();
  EXPECT_GT(CountWith(samples, "Spin.hotInJava"), kMany);
  EXPECT_GT(CountWith(samples, "JavaCalls::call_helper"), kMany);
}

TEST_F(Symbols, HoldsNoFilesystemOfAFinishedProcessBusy) {
  // The shell keeps the mount namespace alive, and unmounts when told to.
  const std::string script =
      "exec 3<\"$0\" && mount -t tmpfs none /tmp && cat <&3 >/tmp/app && chmod +x /tmp/app "
      "|| exit; /tmp/app jitted 1000000 & trap 'kill $!' USR1; wait; wait; "
      "until umount /tmp; do sleep 0.1; done; echo unmounted";
  Child shell({"unshare", "--mount", "bash", "-c", script, WorkloadPath("jit")});
  ASSERT_TRUE(shell.AwaitOutput("code at")) << shell.err();
  AwaitSamples(shell.pid());
  kill(shell.pid(), SIGUSR1);
  EXPECT_TRUE(shell.AwaitOutput("unmounted")) << shell.err();
  EXPECT_GT(CountWith(FromBundle(), "jitted"), kMany);
}

TEST_F(Symbols, SnapshotsGoOnBesideAStalledMount) {
  if (access("/dev/fuse", W_OK) != 0) GTEST_SKIP() << "there is no /dev/fuse";
#ifdef __SANITIZE_ADDRESS__
  // The leak check would wait for ever to stop the thread that is stuck.
  ASSERT_EQ(daemon_.Stop(SIGTERM).status, 0);
  setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
  daemon_.Start(settings_);
#endif
  Child stalled({WorkloadPath("jit"), "never", "100", "stall", "wait"});
  ASSERT_TRUE(stalled.AwaitOutput("ran")) << stalled.err();
  Child healthy(Container(WorkloadPath("jit"), "healthy") + Argv{"jitted", "300", "wait"});
  ASSERT_TRUE(healthy.AwaitOutput("ran")) << healthy.err();
  const Outcome outcome =
      daemon_.Ctl({"snapshot", "--last", "5m", "--pid", std::to_string(stalled.pid()), "--format",
                   "folded", "-o", "-"});
  EXPECT_NE(outcome.out.find("[jit]+0x"), std::string::npos);
  EXPECT_NE(outcome.err.find("a mount has stalled"), std::string::npos) << outcome.err;
  pids_ = {"--comm", "healthy"};
  EXPECT_NE(Folded().find("jitted"), std::string::npos);
  EXPECT_EQ(daemon_.Stop(SIGTERM).status, 0);
}

TEST_F(Symbols, CaptureKeepsItsNamesWhenTheHostsAreGone) {
  RunUntilKnown(Container(WorkloadPath("spin_a"), "one"));
  const std::string id(Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + Window()))));
  ASSERT_EQ(daemon_.Stop(SIGTERM).status, 0);
  ASSERT_GT(fs::remove_all(daemon_.state_dir() + "/symbols"), 1);
  daemon_.Start(settings_);
  for (const char* file : {"got.data", "got.tar.zst"}) {
    ASSERT_EQ(daemon_.Ctl({"get", id, "-o", file}).status, 0);
  }
  EXPECT_GT(CountWith(PerfScript(daemon_.dir() / "got.data"), "hot_a"), kMany);
  EXPECT_GT(CountWith(PerfScript(Unpack(daemon_.dir() / "got.tar.zst") + "/perf.data"), "hot_a"),
            kMany);
}

TEST_F(Symbols, GrpcurlIsToldWhatIsWrongWithARequest) {
  const auto refusal = [&](const std::string& request) {
    return RunCommand({"grpcurl", "-plaintext", "-d", request, "unix://" + daemon_.socket(),
                       "profd.v1.Profiler/DownloadSymbols"})
        .err;
  };
  const std::pair<const char*, const char*> cases[] = {
      {R"({})", "InvalidArgument"},
      {R"({"build_id": "../../etc"})", "InvalidArgument"},
      {R"({"build_id": "00", "kind": "BINARY_KIND_ANONYMOUS"})", "bundle"},
      {R"({"build_id": "0011"})", "NotFound"},
      {R"({"build_id": "0011", "capture_id": "nothing"})", "NotFound"},
      {R"({"kind": "BINARY_KIND_KERNEL", "boot_id": "../x"})", "NotFound"}};
  for (const auto& [request, expected] : cases) {
    EXPECT_NE(refusal(request).find(expected), std::string::npos) << request;
  }
}

}  // namespace
}  // namespace profd::test
