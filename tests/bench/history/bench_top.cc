// top over 5 million samples, from the daemon and from a bundle, beside perf report on the same
// samples. Exits with 1 if a target is missed.
#include <sys/inotify.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>

#include "bench/history/meter.h"
#include "bench/history/row.h"
#include "bench/history/simulated_host.h"
#include "lib/base/text.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

constexpr Nanos kLength = 14 * kSimulatedSegment;
constexpr double kLeastSpeedUp = 20;
constexpr uint64_t kMostMemory = 256 * kMiB;

// How often the command has any one file below the directory opened.
int MostOpenings(const std::string& directory, const Argv& command) {
  const UniqueFd watch(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  // The kernel joins two like events in a row, so those of closing must lie between them.
  inotify_add_watch(watch.get(), directory.c_str(), IN_OPEN | IN_CLOSE);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_directory())
      inotify_add_watch(watch.get(), entry.path().c_str(), IN_OPEN | IN_CLOSE);
  }
  OutputOf(command);
  std::map<std::pair<int, std::string>, int> openings;
  int most = 0;
  alignas(inotify_event) static char events[kMiB];
  const ssize_t size = read(watch.get(), events, sizeof events);
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(events + at);
    if (event->mask == IN_OPEN) most = std::max(most, ++openings[{event->wd, event->name}]);
    at += static_cast<ssize_t>(sizeof *event + event->len);
  }
  return most;
}

struct Figures {
  double seconds = 0;
  uint64_t peak_bytes = 0;
  int openings = 0;
};

bool JudgeTop(const std::string& source, const Figures& top, double perf_seconds) {
  PrintRow("top from " + source, fmt::format("{:.2f} s", top.seconds));
  const double speed_up = perf_seconds / top.seconds;
  bool met = Judge("  times as fast as perf report", fmt::format("{:.0f} x", speed_up),
                   "at least 20 x", speed_up >= kLeastSpeedUp);
  met &= Judge("  peak memory", FormatSize(top.peak_bytes), "under 256 MiB",
               top.peak_bytes < kMostMemory);
  return Judge("  most readings of one file", std::to_string(top.openings), "1",
               top.openings == 1) &&
         met;
}

bool Run() {
  Daemon daemon(kLeastRecording);
  daemon.Stop(SIGTERM);
  WriteHistory(daemon.state_dir(), SimulateSegment(), kLength, WallNow() - kHour);
  NameFunctions(daemon.state_dir());
  daemon.Start(kLeastRecording);
  const Argv window = {"--strict", "--boot", "-1", "--last", FormatDuration(kLength)};

  const Argv live = daemon.Profctl(Argv{"top"} + window);
  Meter meter(daemon.process().pid());
  meter.Reset();
  const Figures of_daemon{MedianSeconds(live), meter.Read().peak_bytes,
                          MostOpenings(daemon.state_dir(), live)};

  const TempDir dir;
  const std::string bundle = dir / "bundle.tar.zst";
  OutputOf(daemon.Profctl(Argv{"snapshot", "-o", bundle} + window));
  daemon.Stop(SIGTERM);
  const Argv kept = daemon.Profctl({"top", "--strict", "-i", bundle});
  const Argv peak = {"python3", "-c",
                     "import resource, subprocess, sys\n"
                     "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)\n"
                     "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"};
  const Figures of_bundle{MedianSeconds(kept), std::stoull(OutputOf(peak + kept)) * kKiB,
                          MostOpenings(dir.path(), kept)};

  OutputOf({"tar", "-xf", bundle}, dir.path());
  PrintRow("Samples", std::string(Trim(OutputOf({"jq", ".samples", dir / "manifest.json"}))));
  const double perf_seconds = MedianSeconds(
      {"perf", "--buildid-dir", ".debug", "report", "--stdio", "--children", "-g", "none"},
      dir.path());
  PrintRow("perf report --stdio --children -g none", fmt::format("{:.1f} s", perf_seconds));
  const bool met = JudgeTop("the daemon", of_daemon, perf_seconds);
  return JudgeTop("a bundle", of_bundle, perf_seconds) && met;
}

}  // namespace
}  // namespace profd::test

int main() { return profd::test::ExitStatusOf("bench_top", profd::test::Run); }
