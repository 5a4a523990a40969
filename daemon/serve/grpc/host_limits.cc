#include "daemon/serve/grpc/host_limits.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/base/isolated_cpus.h"
#include "lib/base/cpu_list.h"
#include "lib/base/text.h"
#include "lib/recording/event_names.h"

namespace profd {

void AddMissingFeatures(const RecorderStatus& recorder, v1::GetStatusResponse& response) {
  const auto add = [&](const std::string& name, const std::string& effect, std::string_view why) {
    v1::MissingFeature& feature = *response.add_missing_features();
    feature.set_name(name);
    feature.set_effect(effect);
    feature.set_reason(Printable(why));
  };
  if (recorder.waits.config.frequency > 0 && !recorder.waits.why_absent.empty()) {
    add("waits", "--waits, --wall, threads and \"blocked\" triggers have no data",
        recorder.waits.why_absent);
  }
  for (const RuntimeStatus& runtime : recorder.runtimes) {
    if (runtime.why_absent.empty()) continue;
    add(runtime.name, "its programs have only native frames, and those in a perf map",
        runtime.why_absent);
  }
  if (!recorder.kernel.cgroup) {
    add("sample_cgroups", "cgroups come from /proc, so a brief process can have its parent's",
        "it needs Linux 5.7 or later, with the perf_event controller on cgroup v2");
  }
  if (!recorder.kernel.lost_count) {
    add("loss_counts", "a ring's overflow is declared at once, but counted only at its next record",
        "it needs Linux 6.0 or later");
  }
}

void AddIsolatedCpus(const RecorderStatus& recorder, v1::GetStatusResponse& response) {
  const IsolatedCpus isolated = IsolatedCpus::Read({});
  response.mutable_sampling()->set_isolated_cpus(FormatCpuList(isolated.all()));
  if (std::ranges::includes(recorder.sampled_cpus, isolated.tickless)) return;
  // The kernel adjusts the period of such an event at each tick.
  const auto ticking = std::ranges::find_if(recorder.events, [](const EventInfo& event) {
    return !IsClockEvent(event.type, event.config);
  });
  if (ticking == recorder.events.end()) return;
  response.add_warnings(
      fmt::format("sampling {} keeps the tick running on every nohz_full CPU, sampled or not; set "
                  "sampling.events to [\"cpu-clock\"] to leave them alone",
                  Printable(ticking->name)));
}

}  // namespace profd
