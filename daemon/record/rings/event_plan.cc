#include "daemon/record/rings/event_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <climits>

#include "daemon/base/cpu_file.h"
#include "daemon/base/isolated_cpus.h"
#include "lib/base/cpu_list.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/recording/event_names.h"

namespace profd {
namespace {

constexpr size_t kAutoSampleRing = kMiB;
constexpr size_t kAutoTrackingRing = 512 * kKiB;
constexpr size_t kTextPokeRing = 64 * kKiB;
constexpr size_t kSmallestRing = 16 * kKiB;
constexpr size_t kLargestRing = 256 * kMiB;
constexpr size_t kLargestTrackingRecord = PATH_MAX + 128;
constexpr size_t kUsualSample = 384;  // Without the copy of the stack.

size_t LargestSample(const KernelFeatures& features, size_t stack_bytes) {
  constexpr size_t kOtherFields = kKiB;
  return std::min<size_t>(kOtherFields + features.max_frames * sizeof(uint64_t) + stack_bytes,
                          UINT16_MAX);
}

struct CorePmu {
  std::string name;
  uint64_t type = 0;
  std::vector<int> cpus;
};

// Only the PMUs of cores have a file "cpus", and they matter only if there are several.
std::vector<CorePmu> HybridPmus(const SystemRoots& roots) {
  const std::string devices = roots.sys + "/bus/event_source/devices/";
  std::vector<CorePmu> pmus;
  for (const std::string& name : ListDirectory(devices).value_or({})) {
    const auto cpus = ReadCpuList(devices + name + "/cpus").value_or({});
    const auto type = ReadNumber(devices + name + "/type");
    if (!cpus.empty() && type) pmus.push_back({name, *type, cpus});
  }
  if (pmus.size() < 2) pmus.clear();
  std::ranges::sort(pmus, {}, &CorePmu::cpus);
  return pmus;
}

std::vector<int> CpusToSample(const SamplingConfig& config, const SystemRoots& roots) {
  if (!config.cpus.empty() || config.isolated_cpus_too) return config.cpus;
  const std::vector<int> reserved = IsolatedCpus::Read(roots).reserved;
  std::vector<int> others;
  for (int cpu = 0; !reserved.empty() && cpu < kMaxCpus; ++cpu) {
    if (!std::ranges::binary_search(reserved, cpu)) others.push_back(cpu);
  }
  return others;
}

void SetWatermark(perf_event_attr& attr, size_t bytes) {
  attr.watermark = 1;
  attr.wakeup_watermark = bytes;
}

RingPlan PlanDummy(StreamRole role, perf_event_attr attr, const KernelFeatures& features,
                   size_t ring_bytes) {
  SetWatermark(attr, ring_bytes / 4);
  return {.role = role,
          .events = {{"dummy", attr}},
          .ring_bytes = ring_bytes,
          .largest_record = kLargestTrackingRecord,
          .lost_count = features.lost_count};
}

}  // namespace

Result<RingSizes> PlanRingSizes(const Config& config, const KernelFeatures& features,
                                size_t online_cpus) {
  const SamplingConfig& sampling = config.sampling;
  const size_t page = getpagesize();
  const size_t text_pokes = config.tracking.text_poke ? kTextPokeRing : 0;
  if (sampling.ring_memory == 0) return RingSizes{kAutoTrackingRing, text_pokes, kAutoSampleRing};

  const size_t sampled_cpus =
      sampling.cpus.empty() ? online_cpus : std::min(online_cpus, sampling.cpus.size());
  const auto total = [&](const RingSizes& sizes) {
    return online_cpus * (sizes.tracking + page + (text_pokes > 0 ? text_pokes + page : 0)) +
           sampled_cpus * (sizes.samples + page);
  };
  const size_t stack = sampling.stacks == StackMode::kUnwind ? sampling.stack_bytes : 0;
  RingSizes sizes{
      std::max(kSmallestRing, page), text_pokes,
      std::max({kSmallestRing, page, std::bit_ceil(3 * LargestSample(features, stack))})};
  if (total(sizes) > sampling.ring_memory) {
    return Error{Code::kInvalidArgument,
                 fmt::format("sampling.ring_memory is too small for {} CPUs: set it to at least "
                             "{}KiB or to \"auto\", or lower sampling.stack_bytes",
                             online_cpus, total(sizes) / kKiB)};
  }
  // Rings are powers of two. Tracking keeps up with half of the samples' size.
  const auto grow = [&](size_t RingSizes::* ring) {
    RingSizes larger = sizes;
    larger.*ring *= 2;
    if (larger.*ring > kLargestRing || total(larger) > sampling.ring_memory) return false;
    sizes = larger;
    return true;
  };
  while ((sizes.tracking * 2 < sizes.samples && grow(&RingSizes::tracking)) ||
         grow(&RingSizes::samples)) {
  }
  return sizes;
}

RingPlan PlanTracking(const KernelFeatures& features, size_t ring_bytes) {
  perf_event_attr attr = DummyAttr(features);
  // Not build_id: on many kernels it corrupts the recordings of other profilers.
  attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
  attr.ksymbol = features.ksymbol;
  attr.cgroup = features.cgroup;
  return PlanDummy(StreamRole::kTracking, attr, features, ring_bytes);
}

RingPlan PlanTextPokes(const KernelFeatures& features, size_t ring_bytes) {
  perf_event_attr attr = DummyAttr(features);
  attr.text_poke = 1;
  return PlanDummy(StreamRole::kTextPokes, attr, features, ring_bytes);
}

RingPlan PlanSampling(const SamplingConfig& config, SamplingEffort effort, SampleLayout layout,
                      const KernelFeatures& features, size_t ring_bytes, const SystemRoots& roots) {
  RingPlan plan{.role = StreamRole::kSamples,
                .cpus = CpusToSample(config, roots),
                .ring_bytes = ring_bytes,
                .largest_record = LargestSample(features, effort.stack_bytes),
                .layout = layout,
                .lost_count = features.lost_count};
  const size_t usual_record = effort.stack_bytes + kUsualSample;
  const size_t bytes_a_second = config.events.size() * effort.frequency * usual_record;
  const size_t bytes_a_round = ring_bytes / 8 * 5;
  plan.drain_interval =
      static_cast<Nanos>(bytes_a_round * kSecond / std::max<size_t>(bytes_a_second, 1));
  const bool clocked = std::ranges::all_of(config.events, [](const std::string& name) {
    const EventName& known = *FindEvent(name);
    return IsClockEvent(known.type, known.config);
  });
  // A sample's size depends on its depth, and a round of the deepest must fit too.
  plan.steady = clocked && bytes_a_round * plan.largest_record < ring_bytes * usual_record;
  // A wake-up costs the sampled CPU an interrupt, whether or not anyone waits for it.
  const size_t watermark = plan.steady ? ring_bytes : ring_bytes / 4 * (clocked ? 3 : 1);

  for (const std::string& name : config.events) {
    const EventName& known = *FindEvent(name);
    perf_event_attr attr = BaseAttr(known.type, known.config, features);
    // With a fixed period, software events other than the clocks would sample every occurrence.
    attr.freq = 1;
    attr.sample_freq = effort.frequency;
    attr.sample_type = layout.sample_type();
    attr.sample_regs_user = layout.user_registers;
    attr.sample_stack_user = effort.stack_bytes;
    // The kernel's chain is needed even without stacks, to tell the idle loop from interrupts.
    attr.exclude_callchain_user = config.stacks == StackMode::kNone;
    SetWatermark(attr, watermark);

    const auto pmus = known.type == PERF_TYPE_HARDWARE ? HybridPmus(roots) : std::vector<CorePmu>();
    if (pmus.empty()) plan.events.push_back({name, attr});
    for (const CorePmu& pmu : pmus) {
      attr.config = pmu.type << PERF_PMU_TYPE_SHIFT | known.config;
      // Arm's PMUs take no type here before Linux 6.6, and go by the event's CPU instead.
      plan.events.push_back({fmt::format("{}/{}/", pmu.name, name), attr, pmu.cpus, known.config});
    }
  }
  return plan;
}

}  // namespace profd
