// Unwound stacks, as stock perf reads them, against the call paths that the workloads are known
// to take.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <list>
#include <map>
#include <regex>

#include "lib/base/text.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

// The C library's frames go by its name, since their own depend on what is installed. A static
// program has them inside.
const std::string kC = "(libc|_*libc_\\w+|_*lfind|start_thread|_*clone3?|__restore_rt)";
const std::string kMain = " main " + kC + " " + kC + " _start";
const std::string kPlain = "leaf compare " + kC + " realigned variable plain" + kMain;
constexpr size_t kEnough = 20;

std::string Label(const ScriptFrame& frame) {
  const std::string_view file = BaseName(frame.binary);
  if (file.starts_with("libc.so")) return "libc";
  if (file.starts_with("ld-linux")) return "loader";
  if (file.starts_with("[vdso")) return "linux-vdso";
  if (file.starts_with("perf-") || file.starts_with("memfd:")) return "generated";
  return frame.symbol;
}

// The user frames, leaf first.
std::string PathOf(const ScriptSample& sample) {
  std::string path;
  for (const ScriptFrame& frame : sample.frames) {
    if (frame.address >> 63 == 0) path += (path.empty() ? "" : " ") + Label(frame);
  }
  return path;
}

size_t CountMatching(const std::vector<ScriptSample>& samples, const std::string& pattern) {
  const std::regex expression(pattern);
  return std::ranges::count_if(
      samples, [&](const auto& sample) { return std::regex_match(PathOf(sample), expression); });
}

// Every sample that was taken in the pattern's first function has exactly these frames.
void ExpectPath(const std::vector<ScriptSample>& samples, const std::string& pattern) {
  const std::string leaf = pattern.substr(0, pattern.find_first_of(" ("));
  std::map<std::string, size_t> paths;
  size_t count = 0;
  for (const ScriptSample& sample : samples) {
    if (!sample.InUserMode() || Label(sample.frames[0]) != leaf) continue;
    ++paths[PathOf(sample)];
    ++count;
  }
  EXPECT_GE(count, kEnough) << pattern;
  const std::regex expression(pattern);
  for (const auto& [path, times] : paths) {
    EXPECT_TRUE(std::regex_match(path, expression))
        << times << " of " << count << " are\n  " << path << "\ninstead of\n  " << pattern;
  }
}

// For loads with too many paths to list. A few samples have no stack at all, such as those in exec.
void ExpectMostlyRootedIn(const std::vector<ScriptSample>& samples, const std::string& roots,
                          double share) {
  const size_t with_user_frames = CountMatching(samples, ".+");
  EXPECT_GE(with_user_frames, kEnough);
  EXPECT_GE(CountMatching(samples, "(.* )?(" + roots + ")"), share * with_user_frames);
}

class Stacks : public testing::Test {
 protected:
  // Samples that the daemon loses on a busy machine would leave too few.
  Daemon daemon_{
      {"sampling.ring_memory=" + std::to_string(50 * sysconf(_SC_NPROCESSORS_ONLN)) + "MiB"}};

  void SetUp() override { daemon_.AwaitInstrumentedStart(); }

  int Run(const Argv& argv) {
    Child child(argv);
    const int pid = child.pid();
    const Outcome outcome = child.Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    pids_.push_back(pid);
    return pid;
  }

  int RunPaths(const std::string& build, const std::string& mode, int milliseconds = 120) {
    return Run({WorkloadPath("paths_" + build), mode, std::to_string(milliseconds)});
  }

  // The first call takes the snapshot.
  std::vector<ScriptSample> Of(int pid) {
    if (samples_.empty()) {
      Argv arguments = {"--last", "10m"};
      for (const int each : pids_) arguments = arguments + Argv{"--pid", std::to_string(each)};
      samples_ = PerfScript(daemon_.Snapshot(arguments));
    }
    return SamplesOf(samples_, pid);
  }

  double Ends(const std::string& cause) {
    return daemon_.StatusNumber(".stacks.ends_total." + cause + " // 0");
  }

  std::vector<int> pids_;
  std::vector<ScriptSample> samples_;
};

TEST_F(Stacks, AreTheSameWhateverTheLinkerAndTheKindOfProgram) {
  std::map<std::string, int> pids;
  for (const char* build :
       {"bfd_pie", "bfd_fixed", "bfd_static", "gold_pie", "gold_fixed", "gold_static", "lld_pie",
        "lld_fixed", "lld_static", "debug_frame", "fp", "no_id"}) {
    pids[build] = RunPaths(build, "plain");
  }
  for (const auto& [build, pid] : pids) {
    SCOPED_TRACE(build);
    ExpectPath(Of(pid), kPlain);
  }
  EXPECT_EQ(daemon_.StatusText(".sampling.stacks"), "unwind");
  EXPECT_GT(Ends("whole"), kEnough);
}

TEST_F(Stacks, CrossSignalFramesAndEndAtThreadsAndCoroutines) {
  const int dynamic = RunPaths("bfd_pie", "signalled");
  const int fixed = RunPaths("bfd_static", "signalled");
  const int alternate = RunPaths("bfd_pie", "alternate");
  const int thread = RunPaths("bfd_pie", "threaded");
  const int coroutine = RunPaths("bfd_pie", "coroutine");
  for (const int pid : {dynamic, fixed}) {
    ExpectPath(Of(pid), "leaf on_signal " + kC + " await_signal signalled" + kMain);
  }
  // The interrupted code's own stack is elsewhere, and was not copied.
  ExpectPath(Of(alternate), "leaf on_signal libc await_signal");
  ExpectPath(Of(thread), "leaf thread_main libc libc");
  ExpectPath(Of(coroutine), "leaf coroutine_main libc");
}

TEST_F(Stacks, LeaveTheVdsoAndJoinTheKernels) {
  const int vdso = RunPaths("bfd_pie", "vdso", 200);
  const int kernel = RunPaths("bfd_pie", "kernel", 300);
  // Without a clock that it can read, the vdso makes a system call, so either mode counts.
  const size_t in_vdso = CountMatching(Of(vdso), "linux-vdso.*");
  EXPECT_GE(in_vdso, kEnough);
  EXPECT_EQ(CountMatching(Of(vdso), "(linux-vdso )+libc vdso" + kMain), in_vdso);

  std::vector<ScriptSample> in_kernel = Of(kernel);
  std::erase_if(in_kernel, [](const ScriptSample& sample) { return sample.InUserMode(); });
  EXPECT_GE(CountMatching(in_kernel, "libc kernel" + kMain), kEnough);
}

TEST_F(Stacks, LeavePltsAndTheLoadersResolver) {
  std::vector<int> pids;
  for (const char* build : {"bfd_pie", "gold_pie", "lld_pie"}) {
    // How its time divides among the caller, the PLT and the callee depends on the processor.
    pids.push_back(RunPaths(build, "library", 500));
  }
  // Every call now goes through the lazy half of the PLT, and the resolver's realigned frame.
  const int lazy = Run({"env", "LD_BIND_NOT=1", WorkloadPath("paths_lld_pie"), "library", "400"});
  for (const int pid : pids) {
    ExpectPath(Of(pid), "library" + kMain);
    ExpectMostlyRootedIn(Of(pid), "library" + kMain, 0.9);
  }
  EXPECT_GE(CountMatching(Of(lazy), "(loader )+library" + kMain), kEnough);
  ExpectMostlyRootedIn(Of(lazy), "library" + kMain, 0.95);
}

TEST_F(Stacks, CrossCodeWithoutRulesByFramePointerAndResume) {
  const int jit = RunPaths("bfd_pie", "jit");
  const int memfd = RunPaths("bfd_pie", "memfd");
  const int assembly = RunPaths("bfd_pie", "assembly");
  ExpectPath(Of(jit), "leaf generated generated enter_generated jit" + kMain);
  ExpectPath(Of(memfd), "leaf generated generated enter_generated memfd" + kMain);
  ExpectPath(Of(assembly), "leaf bare assembly" + kMain);
}

TEST_F(Stacks, EndRatherThanInventAFrame) {
  const int decoy = RunPaths("bfd_pie", "decoy");
  const int deep = RunPaths("bfd_pie", "deep");
  const int endless = RunPaths("bfd_pie", "endless");
  ExpectPath(Of(decoy), "leaf misleading");
  ExpectPath(Of(deep), "leaf( descend){30,34}");
  size_t longest = 0;
  for (const ScriptSample& sample : Of(endless)) {
    if (sample.InUserMode()) longest = std::max(longest, sample.frames.size());
  }
  EXPECT_EQ(longest, 1024U);
  for (const char* cause : {"no_rules", "stack_too_short", "too_deep"}) {
    EXPECT_GE(Ends(cause), kEnough) << cause;
  }
}

TEST_F(Stacks, GoOnBeyondTheCopyWhileFramePointersHold) {
  ExpectPath(Of(RunPaths("fp", "deep")), "leaf( descend){60} deep main libc");
}

TEST_F(Stacks, AreWholeInCloneAndVfork) {
  ExpectMostlyRootedIn(Of(RunPaths("bfd_static", "spawning", 200)), "_start|_*clone3?", 0.95);
}

TEST_F(Stacks, AreWholeInADeletedProgram) {
  const std::string copy = daemon_.dir().Copy(WorkloadPath("paths_gold_pie"), "doomed");
  Child child({copy, "plain", "100000", "stop"});
  siginfo_t stopped{};
  ASSERT_EQ(waitid(P_PID, child.pid(), &stopped, WSTOPPED), 0);
  std::filesystem::remove(copy);
  daemon_.dir().Copy(WorkloadPath("paths_lld_static"), "doomed");
  child.Signal(SIGCONT);
  pids_.push_back(child.pid());
  ASSERT_TRUE(Eventually([&] {
    samples_.clear();
    return Of(child.pid()).size() > 5 * kEnough;
  }));
  ExpectPath(Of(child.pid()), kPlain);
}

TEST_F(Stacks, AreWholeInContainersWithDifferentProgramsAtOnePath) {
  std::list<Child> containers;
  for (const char* build : {"paths_bfd_static", "paths_lld_static"}) {
    containers.emplace_back(
        Argv{"unshare", "--mount", "sh", "-ec",
             R"(mount -t tmpfs none "$1"; cp "$2" "$1/app"; exec chroot "$1" /app plain 100000)",
             "sh", daemon_.dir().path(), WorkloadPath(build)});
    pids_.push_back(containers.back().pid());
  }
  ASSERT_TRUE(Eventually([&] {
    samples_.clear();
    return std::ranges::all_of(pids_, [&](int pid) { return Of(pid).size() > 5 * kEnough; });
  }));
  for (const int pid : pids_) ExpectPath(Of(pid), kPlain);
}

TEST_F(Stacks, AreWholeInShortLivedProcessesFromTheFirstSample) {
  const std::string fresh = daemon_.dir().Copy(WorkloadPath("paths_bfd_pie"), "fresh");
  const std::vector<ScriptSample> samples = PerfScript(daemon_.Snapshot(
      {"--only-command", "--", "sh", "-c", "for i in $(seq 150); do \"$0\" plain 1; done", fresh}));
  ExpectPath(samples, kPlain);

  // Half of such a process's life is spent in the loader, whose entry has no CFI.
  std::vector<ScriptSample> loading = samples;
  std::erase_if(loading, [](const ScriptSample& sample) {
    // The shell and seq call the loader too, from an entry that has no name.
    return sample.comm != "fresh" || !PathOf(sample).starts_with("loader loader") ||
           sample.HasSymbol("_start");
  });
  EXPECT_GT(loading.size(), 0U);
  for (const ScriptSample& sample : loading) {
    EXPECT_EQ(Label(sample.frames.back()), "loader")
        << PathOf(sample) << " in " << sample.frames.back().binary;
  }
}

TEST_F(Stacks, AreWholeInGo) {
  const int plain = RunPaths("go", "plain");
  const int deep = RunPaths("go", "deep");
  const int busy = RunPaths("go", "busy", 600);
  const int stripped = RunPaths("go_stripped", "plain");
  const std::string root = " main.main runtime.main runtime.goexit(.abi0)?";
  ExpectPath(Of(plain), "main.leaf main.outer" + root);
  ExpectPath(Of(deep), "main.leaf main.outer( main.descend){60}" + root);
  ExpectMostlyRootedIn(Of(busy), "runtime.(goexit|mstart|mcall|morestack|rt0_go)(.abi0)?", 0.95);
  EXPECT_GE(CountMatching(Of(stripped), "\\S+( \\S+){4}"), kEnough);
}

TEST_F(Stacks, AreWholeInRust) {
  // What lies between the program's main and C's is the standard library's affair.
  ExpectPath(Of(RunPaths("rust", "plain", 300)), "leaf outer paths::main\\S* .*std.*" + kMain);
}

TEST_F(Stacks, ComeFromFramePointersIn32BitProcesses) {
  ExpectPath(Of(Run({WorkloadPath("paths_32"), "120"})), "leaf outer main( libc)*( _start)?");
  EXPECT_GE(daemon_.StatusNumber(".stacks.frame_pointer_total"), kEnough);
}

}  // namespace
}  // namespace profd::test
