// Turns the settings into the events and rings to open.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/base/system_roots.h"
#include "daemon/config/config.h"
#include "daemon/record/rings/perf_event.h"
#include "daemon/record/rings/record_stream.h"

namespace profd {

struct PlannedEvent {
  std::string name;
  perf_event_attr attr{};
  std::vector<int> cpus;                 // Sorted; empty for all.
  std::optional<uint64_t> older_config;  // For a kernel that does not know attr.config.
};

// Events that share one ring on each CPU.
struct RingPlan {
  StreamRole role = StreamRole::kTracking;
  std::vector<PlannedEvent> events;
  std::vector<int> cpus;  // Sorted; empty for all.
  size_t ring_bytes = 0;
  size_t largest_record = 0;
  SampleLayout layout;
  bool lost_count = false;
  bool steady = false;  // Its rate is known, so a timer can drain it.
  Nanos drain_interval = kNever;
  int program = -1;  // A BPF program to run at each sample.
};

struct RingSizes {
  size_t tracking = 0;
  size_t text_pokes = 0;
  size_t samples = 0;
};

// What is in effect, which may be less than what is configured.
struct SamplingEffort {
  uint32_t frequency = 0;
  uint32_t stack_bytes = 0;  // 0 unless stacks are unwound.

  bool operator==(const SamplingEffort&) const = default;
};

// Divides sampling.ring_memory, or says how much it must be.
Result<RingSizes> PlanRingSizes(const Config& config, const KernelFeatures& features,
                                size_t online_cpus);

RingPlan PlanTracking(const KernelFeatures& features, size_t ring_bytes);
RingPlan PlanTextPokes(const KernelFeatures& features, size_t ring_bytes);

// On a hybrid CPU, each hardware event becomes one for each type of core.
RingPlan PlanSampling(const SamplingConfig& config, SamplingEffort effort, SampleLayout layout,
                      const KernelFeatures& features, size_t ring_bytes, const SystemRoots& roots);

}  // namespace profd
