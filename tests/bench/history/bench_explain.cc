// explain over a simulated week of 64 half-busy CPUs. Exits with 1 if a target is missed.
#include <csignal>
#include <nlohmann/json.hpp>

#include "bench/history/meter.h"
#include "bench/history/row.h"
#include "bench/history/simulated_week.h"
#include "lib/base/rfc3339.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

constexpr double kMostSeconds = 5;
constexpr uint64_t kMostMemory = 256 * kMiB;

// How many of the findings are staged incidents, with the right kind and second.
size_t CountRight(const nlohmann::json& findings, const std::vector<SimulatedIncident>& incidents) {
  return std::ranges::count_if(findings, [&](const nlohmann::json& finding) {
    return std::ranges::any_of(incidents, [&](const SimulatedIncident& incident) {
      const std::string start = Rfc3339(incident.wall_begin);
      return finding["kind"] == incident.kind &&
             finding["start"] == start.substr(0, start.find('.')) + "Z";
    });
  });
}

bool Run() {
  Daemon daemon(kLeastRecording);
  daemon.Stop(SIGTERM);
  const auto incidents = WriteWeek(daemon.state_dir(), (WallNow() - kHour) / kSecond * kSecond);
  daemon.Start(kLeastRecording + Argv{"history.max_age=8d"});
  const Argv explain = daemon.Profctl({"explain", "--json", "--boot", "-1", "--last", "7d"});
  Meter meter(daemon.process().pid());
  meter.Reset();
  const double seconds = MedianSeconds(explain);
  const uint64_t peak = meter.Read().peak_bytes;
  bool met = Judge("explain over a week of 64 CPUs", fmt::format("{:.2f} s", seconds),
                   "at most 5 s", seconds <= kMostSeconds);
  met &=
      Judge("  the daemon's peak memory", FormatSize(peak), "at most 256 MiB", peak <= kMostMemory);
  const auto all = nlohmann::json::parse(OutputOf(explain + Argv{"--limit", "100"}))["findings"];
  const size_t right = CountRight(all, incidents);
  return Judge("  staged incidents among all findings", fmt::format("{} of {}", right, all.size()),
               fmt::format("{0} of {0}", incidents.size()),
               right == incidents.size() && right == all.size()) &&
         met;
}

}  // namespace
}  // namespace profd::test

int main() { return profd::test::ExitStatusOf("bench_explain", profd::test::Run); }
