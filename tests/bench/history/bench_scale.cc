// Whether cost grows faster than the work: ten times the buffer, the window and the threads at
// start-up. Exits with 1 if a target is missed.
#include <malloc.h>

#include <algorithm>
#include <csignal>

#include "bench/history/meter.h"
#include "bench/history/row.h"
#include "bench/history/simulated_host.h"
#include "lib/base/units.h"
#include "support/check.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

// For noise, and for caches that the larger case does not fit.
constexpr double kMargin = 1.2;
constexpr int kRounds = 3;

Cost Median(const std::function<Cost()>& measure) {
  std::vector<Cost> costs(kRounds);
  std::ranges::generate(costs, measure);
  std::ranges::sort(costs, {}, &Cost::cpu_seconds);
  return costs[kRounds / 2];
}

bool Compare(const std::string& measure, Cost usual, Cost tenfold, double work = 10) {
  const auto row = [](const std::string& name, double less, double more, const char* unit,
                      double most) {
    const bool met = more <= most * less;
    PrintRow(fmt::format("  {}: {:.2f} and {:.2f} {}", name, less, more, unit),
             fmt::format("{:.1f} x", more / less), fmt::format("at most {:.1f} x", most),
             met ? "ok" : "MISSED");
    return met;
  };
  const auto mib = [](Cost cost) { return static_cast<double>(cost.peak_bytes) / kMiB; };
  fmt::print("{}\n", measure);
  const bool cpu = row("CPU", usual.cpu_seconds, tenfold.cpu_seconds, "s", kMargin * work);
  return row("peak memory", mib(usual), mib(tenfold), "MiB", kMargin * 10) && cpu;
}

std::pair<Cost, uint64_t> FillBuffer(uint64_t memory) {
  malloc_trim(0);
  Meter meter(getpid());
  meter.Reset();
  RollingBuffer buffer({.memory = memory, .max_age = 30 * kDay}, nullptr);
  const uint64_t samples = Overfill(buffer);
  PrintRow(fmt::format("Samples to overfill a buffer of {}", FormatSize(memory)),
           std::to_string(samples));
  return {meter.Read(), samples};
}

// The larger holds over ten times the samples, since less of it goes to indexes.
bool Buffers() {
  const auto [usual, few] = FillBuffer(BufferConfig().memory);
  const auto [tenfold, many] = FillBuffer(10 * BufferConfig().memory);
  return Compare("Simulating and recording them", usual, tenfold,
                 static_cast<double>(many) / static_cast<double>(few));
}

bool Windows() {
  Daemon daemon(kLeastRecording);
  daemon.Stop(SIGTERM);
  WriteHistory(daemon.state_dir(), SimulateSegment(), kHour, WallNow() - kHour);
  daemon.Start(kLeastRecording);
  bool met = true;
  for (const std::string format : {"perf", "pprof", "html"}) {
    const auto cost = [&](const std::string& length) {
      return Median([&] {
        Meter meter(daemon.process().pid());
        meter.Reset();
        OutputOf(Argv{"sh", "-c", "exec \"$@\" >/dev/null", "sh"} +
                 daemon.Profctl({"snapshot", "--strict", "--boot", "-1", "--last", length,
                                 "--format", format, "-o", "-"}));
        return meter.Read();
      });
    };
    const Cost usual = cost("30s");
    const Cost tenfold = cost("5m");
    met &= Compare("Exporting 30 s and 5 minutes of 64 CPUs as " + format, usual, tenfold);
    met &= Compare("  and 5 and 50 minutes", tenfold, cost("50m"));
  }
  return met;
}

Cost StartAmong(int threads) {
  const Child throng({WorkloadPath("throng"), std::to_string(threads)});
  if (!throng.AwaitOutput("ready")) throw std::runtime_error(throng.err());
  return Median([] {
    Daemon daemon(kLeastRecording);
    return Meter(daemon.process().pid()).Read();
  });
}

bool Run() {
  const bool buffers = Buffers();
  const bool windows = Windows();
  const Cost usual = StartAmong(1000);
  return Compare("Starting among 1,000 and 10,000 threads", usual, StartAmong(10'000)) && buffers &&
         windows;
}

}  // namespace
}  // namespace profd::test

int main() { return profd::test::ExitStatusOf("bench_scale", profd::test::Run); }
