#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <filesystem>
#include <set>

#include "bench/history/simulated_host.h"
#include "daemon/record/process/proc_reader.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/unique_fd.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/perf_script.h"
#include "support/real_time.h"

namespace profd::test {
namespace {

const Argv kDefaultFrequency = {"sampling.frequency=99"};

TEST(Overload, QuietStartAmongTenThousandThreads) {
  Child throng({WorkloadPath("throng"), "10000"});
  ASSERT_TRUE(throng.AwaitOutput("ready")) << throng.err();
  // Rings that hold all the exits, so that names cannot come from a repair.
  const Daemon daemon({"sampling.ring_memory=64MiB", "sampling.stacks=fp"});
  EXPECT_GT(daemon.StatusNumber(".threads"), 10'000);
  throng.Signal(SIGUSR1);
  ASSERT_EQ(throng.Wait().status, 0);

  std::set<int> workers;
  const Argv window = {"--last", "10m", "--pid", std::to_string(throng.pid())};
  for (const ScriptSample& sample : PerfScript(daemon.Snapshot(window))) {
    if (!sample.HasSymbol("hot_throng")) continue;
    ASSERT_EQ(sample.comm, "t" + std::to_string(sample.tid));
    workers.insert(sample.tid);
  }
  EXPECT_GT(workers.size(), 80);
  EXPECT_TRUE(Eventually([&] { return daemon.StatusNumber(".threads") < 5000; }));
}

bool AppliesAReload(Daemon& daemon) {
  daemon.dir().Write("profd.toml", "[sampling]\nstack_bytes = 16384\n");
  daemon.process().Signal(SIGHUP);
  return Eventually([&] { return daemon.StatusNumber(".sampling.stack_bytes") == 16384; });
}

// Makes each ordinary thread lose its CPU while it holds a lock that the recording thread uses.
Argv WithLockShim() { return {"LD_PRELOAD=" + WorkloadPath("liblock_shim.so")}; }

TEST(Overload, TheRecordingThreadSharesNoPlainLock) {
  Daemon daemon({"buffer.max_age=8s"}, WithLockShim());
  daemon.Snapshot({"--", WorkloadPath("spin_a"), "1500"});
  ASSERT_TRUE(AppliesAReload(daemon));
  daemon.Snapshot({"--", WorkloadPath("spin_a"), "1500"});
  const std::string log = daemon.Stop(SIGTERM).err;
  EXPECT_NE(log.find("the lock shim is at work"), std::string::npos);
  EXPECT_EQ(log.find("inversion"), std::string::npos) << log;
}

TEST(Overload, AThreadThatHoldsUpTheRecordingThreadIsGivenACpu) {
  if (!RealTimeIsAllowed()) GTEST_SKIP() << "real-time priorities are not allowed here";
  Daemon daemon({}, {"LD_PRELOAD=" + WorkloadPath("libstall_shim.so")});
  EXPECT_TRUE(Eventually([&] { return Contains(daemon.process().err(), "the stall is over"); }));
  EXPECT_FALSE(PerfScript(daemon.Snapshot({"--", WorkloadPath("spin_a"), "300"})).empty());
}

// Drops the pages that no process has mapped, as a host that is short of memory does.
void EvictProgramAndLibraries(int pid) {
  const std::string maps = Must(ReadFile(fmt::format("/proc/{}/maps", pid)));
  for (const std::string_view line : Split(maps, '\n')) {
    const std::optional<ScannedMapping> code = ParseMapsLine(line);
    if (!code || code->inode == 0) continue;
    const UniqueFd file = Must(OpenFile(code->path, O_RDONLY));
    ASSERT_EQ(fdatasync(file.get()), 0) << line;
    ASSERT_EQ(posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED), 0) << line;
  }
}

std::string MajorFaultsOfRecordingThread(int pid) {
  for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid))) {
    const std::string stat = ReadFile(task.path() / "stat").value_or("");
    if (Contains(stat, "(profd-record)")) return std::string(Split(stat, ' ').at(11));
  }
  throw std::runtime_error("profd has no recording thread");
}

// It is quiet because other tests' daemons would keep the same pages mapped. It can say little
// about the libraries that other programs use too.
TEST(Overload, QuietTheRecordingThreadReadsNoCodeFromTheDisk) {
  Daemon daemon({"buffer.max_age=8s"});
  const int pid = daemon.process().pid();
  EvictProgramAndLibraries(pid);
  daemon.Snapshot({"--", "/usr/bin/python3", "-c", "for i in range(20_000_000): pass"});
  ASSERT_TRUE(AppliesAReload(daemon));
  daemon.Snapshot({"--", WorkloadPath("spin_a"), "1500"});
  EXPECT_EQ(MajorFaultsOfRecordingThread(pid), "0");
}

// The loop that applies a reload also feeds systemd's watchdog.
TEST(Overload, AStalledTrimOfTheHeapHoldsUpNoReloadAndNoClient) {
  const TempDir dir;
  dir.Write("held", "");
  Daemon daemon({}, {"LD_PRELOAD=" + WorkloadPath("libtrim_shim.so"), "SHIM_FILE=" + dir / "held"});
  ASSERT_TRUE(Eventually(
      [&] { return daemon.process().err().find("a trim has stalled") != std::string::npos; }));
  EXPECT_TRUE(AppliesAReload(daemon));
  EXPECT_FALSE(PerfScript(daemon.Snapshot({"--", WorkloadPath("spin_a"), "300"})).empty());
  std::filesystem::remove(dir / "held");
  // The snapshot asked for another, which comes before that of each minute.
  const auto trimmed_again = [&] {
    const std::string log = daemon.process().err();
    return log.find("a trim has stalled") != log.rfind("a trim has stalled");
  };
  EXPECT_TRUE(Eventually(trimmed_again, 30 * kSecond));
}

// The spinners outrank every thread but the recording thread, so one that loses its CPU waits for
// longer than a ring lasts.
TEST(Overload, QuietStarvedClientsCostNoSample) {
  const unsigned cpus = std::thread::hardware_concurrency();
  const Daemon daemon({"sampling.ring_memory=" + std::to_string(3 * cpus) + "MiB"}, WithLockShim());
  std::deque<Child> clients;
  for (const Argv& request : {Argv{"status"}, Argv{"status"}, Argv{"top", "--last", "1s"}}) {
    clients.emplace_back(Argv{"nice", "-n", "-10", "sh", "-c",
                              "while :; do \"$@\" >/dev/null && echo .; done", "sh"} +
                         daemon.Profctl(request));
    ASSERT_TRUE(clients.back().AwaitOutput(".")) << clients.back().err();
  }
  const double lost_before = daemon.StatusNumber(".lost_samples_total");
  std::deque<Child> spinners;
  while (spinners.size() < size_t{4} * cpus) {
    spinners.emplace_back(Argv{"nice", "-n", "-10", WorkloadPath("spin_a"), "1e9"});
  }
  Sleep(10 * kSecond);
  spinners.clear();
  EXPECT_EQ(daemon.StatusNumber(".lost_samples_total"), lost_before);
}

// The history is that of a larger host, so that each export takes a while.
TEST(FullOverload, QuietThirtyTwoExportsOfTheWholeHistoryLoseNoRecord) {
  constexpr int kClients = 32;
  constexpr int kSegments = 3;
  const Segment model = SimulateSegment();
  uint64_t samples = 0;
  for (const auto& block : model.blocks) samples += uint64_t{kSegments} * block->sample_count;
  Daemon daemon(kDefaultFrequency);
  daemon.Stop(SIGTERM);
  WriteHistory(daemon.state_dir(), model, kSegments * kSimulatedSegment, WallNow() - kHour);
  daemon.Start(kDefaultFrequency);

  std::deque<Child> spinners;
  while (spinners.size() < std::thread::hardware_concurrency()) {
    spinners.emplace_back(Argv{"nice", "-n", "15", WorkloadPath("spin_a"), "1e9"});
    ASSERT_TRUE(spinners.back().AwaitOutput("ready"));
  }
  const std::string began = daemon.StatusText(".now");
  const Argv formats = {"perf", "pprof", "folded", "html"};
  std::deque<Child> clients;
  for (int i = 0; i < kClients; ++i) {
    clients.emplace_back(Argv{"sh", "-c", "exec \"$@\" >/dev/null", "sh"} +
                         daemon.Profctl({"snapshot", "--boot", "-1", "--last", "24h", "--json",
                                         "--format", formats[i % formats.size()], "-o", "-"}));
  }
  double most_at_once = 0;
  while (std::ranges::any_of(clients, &Child::Running)) {
    most_at_once = std::max(most_at_once, daemon.StatusNumber(".server.exports"));
    Sleep(100 * kMillisecond);
  }

  EXPECT_GT(most_at_once, kClients * 3 / 4);
  for (Child& client : clients) {
    const Outcome outcome = client.Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_NE(outcome.err.find('"' + std::to_string(samples) + '"'), std::string::npos)
        << outcome.err;
  }
  EXPECT_EQ(daemon.StatusNumber(".lost_samples_total"), 0);
  EXPECT_EQ(daemon.StatusNumber(".lost_tracking_total"), 0);
  const std::string meanwhile = daemon.Snapshot({"--since", began, "--strict"});
  EXPECT_FALSE(SamplesOf(PerfScript(meanwhile), spinners.front().pid()).empty());
}

}  // namespace
}  // namespace profd::test
