// The page of `profctl ui` on the simulated week. Exits with 1 if a target is missed.
#include <csignal>
#include <nlohmann/json.hpp>

#include "bench/history/meter.h"
#include "bench/history/row.h"
#include "bench/history/simulated_week.h"
#include "lib/base/text.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

bool Run() {
  Daemon daemon(kLeastRecording);
  daemon.Stop(SIGTERM);
  const auto incidents = WriteWeek(daemon.state_dir(), (WallNow() - kHour) / kSecond * kSecond);
  daemon.Start(kLeastRecording + Argv{"history.max_age=8d"});
  const Child ui(daemon.Profctl({"ui", "--no-browser"}));
  if (!ui.AwaitOutput("token=")) throw std::runtime_error(ui.err());
  Meter meter(daemon.process().pid());
  meter.Reset();
  const auto medians = nlohmann::json::parse(OutputOf(
      {"node", SourcePath("tests/bench/history/page_times.mjs"), std::string(Trim(ui.out())),
       std::to_string(incidents.front().wall_begin / kMillisecond)}));
  const auto judge = [&](const char* what, const char* key, double most) {
    const double seconds = medians[key];
    return Judge(what, fmt::format("{:.2f} s", seconds), fmt::format("at most {} s", most),
                 seconds <= most);
  };
  bool met = judge("the page's first view of a week of 64 CPUs", "week", 2);
  met &= judge("  explain's findings on it, which come later", "findings", 5);
  met &= judge("  then one minute, on the CPUs", "cpu", 1);
  met &= judge("  then one minute, waiting, with thread lanes", "waits", 1);
  const uint64_t peak = meter.Read().peak_bytes;
  return Judge("  the daemon's peak memory", FormatSize(peak), "at most 256 MiB",
               peak <= 256 * kMiB) &&
         met;
}

}  // namespace
}  // namespace profd::test

int main() { return profd::test::ExitStatusOf("bench_page", profd::test::Run); }
