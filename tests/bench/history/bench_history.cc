// Whether a long history slows profd down: the real daemon and client, on a simulated day of 64
// half-busy CPUs and on ten minutes of the same. Exits with 1 if a target is missed.
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "bench/history/row.h"
#include "bench/history/simulated_host.h"
#include "daemon/keep/history/disk.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "support/check.h"
#include "support/child.h"
#include "support/footprint.h"
#include "support/paths.h"

namespace profd::test {
namespace {

constexpr int kRounds = 7;
constexpr double kMostSlowdown = 2;

struct Host {
  Nanos length;
  TempDir dir;
  std::vector<Nanos> starts;
  std::vector<Nanos> snapshots;
  uint64_t snapshot_bytes = 0;
};

void MeasureOnce(Host& host, Nanos wall_end) {
  const Argv profctl = {"env", "HOME=" + host.dir.path(), BuildPath("bin/profctl"), "--socket",
                        host.dir / "socket"};
  const Nanos began = MonotonicNow();
  Child daemon({BuildPath("bin/profd"), "--config", host.dir.Write("profd.toml", ""), "--socket",
                host.dir / "socket", "--state-dir", host.dir / "state", "--set",
                "history.disk=64GiB", "--set", "history.max_age=48h"});
  while (daemon.Running() && daemon.err().find("listening on") == std::string::npos) {
    Sleep(kMillisecond);
  }
  if (!daemon.Running()) throw std::runtime_error("profd did not start:\n" + daemon.err());
  OutputOf(profctl + Argv{"status"});  // It waits for the catalog.
  host.starts.push_back(MonotonicNow() - began);

  Sleep(500 * kMillisecond);  // A new daemon is busy reading the kernel's symbols.
  // Both windows lie alike in their segments, so they hold the same samples.
  const Nanos middle = host.length / 2 / kSimulatedSegment * kSimulatedSegment + kMinute;
  const Nanos asked = MonotonicNow();
  OutputOf(profctl + Argv{"snapshot", "--strict", "--span", "30s", "-o", host.dir / "perf.data",
                          "--around",
                          fmt::format("@{}", (wall_end - host.length + middle) / kSecond)});
  host.snapshots.push_back(MonotonicNow() - asked);
  host.snapshot_bytes = TreeFootprint(host.dir / "perf.data");
  daemon.Signal(SIGTERM);
  daemon.Wait();
}

double MedianMs(std::vector<Nanos> times) {
  std::ranges::sort(times);
  return ToSeconds(times[times.size() / 2]) * 1000;
}

bool Compare(const std::string& measure, const std::vector<Nanos>& brief,
             const std::vector<Nanos>& day) {
  const double ratio = MedianMs(day) / MedianMs(brief);
  PrintRow(measure + ", ten minutes on disk", fmt::format("{:.0f} ms", MedianMs(brief)));
  PrintRow(measure + ", a day on disk", fmt::format("{:.0f} ms", MedianMs(day)));
  PrintRow(measure + ", the day to ten minutes", fmt::format("{:.2f} x", ratio),
           fmt::format("at most {} x", kMostSlowdown), ratio <= kMostSlowdown ? "ok" : "MISSED");
  return ratio <= kMostSlowdown;
}

bool Run() {
  const Nanos wall_end = (WallNow() / kSecond - 60) * kSecond;
  const Segment model = SimulateSegment();
  Host brief{10 * kMinute};
  Host day{kDay};
  for (const Host* host : {&brief, &day}) {
    WriteHistory(host->dir / "state", model, host->length, wall_end);
  }
  const uint64_t bytes = TreeFootprint(day.dir / "state");
  syncfs(Must(OpenFile(day.dir.path(), O_RDONLY)).get());
  for (int round = 0; round < kRounds; ++round) {
    MeasureOnce(brief, wall_end);
    MeasureOnce(day, wall_end);
  }
  if (brief.snapshot_bytes != day.snapshot_bytes) throw std::runtime_error("the snapshots differ");

  uint64_t samples = 0;
  for (const auto& block : model.blocks)
    samples += block->sample_count * (kDay / kSimulatedSegment);
  PrintRow(fmt::format("simulated day of 64 CPUs, {} million samples", samples / 1'000'000),
           FormatSize(bytes));
  PrintRow("  a sample",
           fmt::format("{:.1f} B", static_cast<double>(bytes) / static_cast<double>(samples)));
  PrintRow("  a busy CPU-day", FormatSize(bytes / (kSimulatedCpus / 2)));
  const bool starts = Compare("start-up", brief.starts, day.starts);
  return Compare("30 s snapshot", brief.snapshots, day.snapshots) && starts;
}

}  // namespace
}  // namespace profd::test

int main() { return profd::test::ExitStatusOf("bench_history", profd::test::Run); }
