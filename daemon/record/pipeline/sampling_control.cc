#include "daemon/record/pipeline/sampling_control.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/record/unwind/unwinder.h"
#include "lib/base/cpu_list.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/recording/event_names.h"

namespace profd {
namespace {

bool Unwinds(const SamplingConfig& config) {
  return config.stacks == StackMode::kUnwind && UnwindRegisterMask() != 0;
}

SamplingEffort FullEffort(const SamplingConfig& config) {
  return {config.frequency, Unwinds(config) ? config.stack_bytes / 8 * 8 : 0};
}

}  // namespace

SamplingControl::SamplingControl(SystemRoots roots, KernelFeatures features, Collector& collector,
                                 RecordSink& sink, int python_program)
    : roots_(std::move(roots)),
      features_(features),
      collector_(collector),
      sink_(sink),
      python_program_(python_program) {}

bool SamplingControl::Differs(const Config& config) const {
  return config.sampling != config_.sampling || config.tracking != config_.tracking;
}

// The kernel lowers its maximum by itself when samples take too long, and refuses to exceed it.
SamplingEffort SamplingControl::Capped(SamplingEffort effort) const {
  const auto most = ReadNumber(roots_.proc + "/sys/kernel/perf_event_max_sample_rate");
  effort.frequency = std::min(effort.frequency, most.value_or(UINT32_MAX));
  return effort;
}

Result<std::unique_ptr<EventSet>> SamplingControl::PrepareSamples(const SamplingConfig& config,
                                                                  SamplingEffort effort,
                                                                  size_t ring_bytes) {
  const SampleLayout layout{Unwinds(config) ? UnwindRegisterMask() : 0, features_.cgroup};
  RingPlan plan = PlanSampling(config, effort, layout, features_, ring_bytes, roots_);
  if (Unwinds(config) && std::ranges::count(config.runtimes, "python") > 0)
    plan.program = python_program_;
  return collector_.Prepare(std::move(plan));
}

Result<SamplingControl::Change> SamplingControl::Prepare(const Config& config) {
  PROFD_ASSIGN(const std::vector<int> online, OnlineCpus(roots_));
  const std::vector<int>& chosen = config.sampling.cpus;
  if (!chosen.empty() && std::ranges::find_first_of(chosen, online) == chosen.end()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("sampling.cpus is {}, and none of those is online. Choose from {}",
                             FormatCpuList(chosen), FormatCpuList(online))};
  }
  Change change{config};
  PROFD_ASSIGN(change.sizes, PlanRingSizes(config, features_, online.size()));
  if (change.sizes.tracking != sizes_.tracking) {
    PROFD_ASSIGN(change.tracking,
                 collector_.Prepare(PlanTracking(features_, change.sizes.tracking)));
  }
  if (change.sizes.text_pokes > sizes_.text_pokes && features_.text_poke) {
    PROFD_ASSIGN(change.text_pokes,
                 collector_.Prepare(PlanTextPokes(features_, change.sizes.text_pokes)));
  }
  change.effort = Capped(FullEffort(config.sampling));
  PROFD_ASSIGN(change.samples,
               PrepareSamples(config.sampling, change.effort, change.sizes.samples));
  return change;
}

void SamplingControl::ApplyTracking(Change& change) {
  if (change.tracking) collector_.Install(StreamRole::kTracking, std::move(change.tracking));
  if (change.sizes.text_pokes != sizes_.text_pokes) {
    collector_.Install(StreamRole::kTextPokes, std::move(change.text_pokes));
  }
  sizes_ = change.sizes;
}

Nanos SamplingControl::ApplySampling(Change change) {
  const Nanos since = collector_.Install(StreamRole::kSamples, std::move(change.samples));
  Declare(since);
  config_ = std::move(change.config);
  effort_ = change.effort;
  planned_cpus_ = collector_.events(StreamRole::kTracking)->cpus();
  limiter_ = CostLimiter(FullEffort(config_.sampling), config_.sampling.max_cpu_percent);
  return since;
}

std::optional<Nanos> SamplingControl::Regulate(double cpu_percent) {
  limiter_.Observe(cpu_percent);
  const SamplingEffort effort = Capped(limiter_.effort());
  // A hybrid CPU's PMUs list only the cores that are online.
  const bool hardware = std::ranges::any_of(config().events, [](const std::string& name) {
    return FindEvent(name)->type == PERF_TYPE_HARDWARE;
  });
  const std::vector<int> cpus = collector_.events(StreamRole::kTracking)->cpus();
  const bool new_cpus = hardware && !std::ranges::includes(planned_cpus_, cpus);
  if (effort == effort_ && !new_cpus) return std::nullopt;
  auto samples = PrepareSamples(config_.sampling, effort, sizes_.samples);
  if (!samples.ok()) {
    Log(LogLevel::kWarning, "cannot change the sampling: {}", samples.error().message);
    return std::nullopt;
  }
  const Nanos since = collector_.Install(StreamRole::kSamples, *std::move(samples));
  Declare(since);
  effort_ = effort;
  planned_cpus_ = cpus;
  const char* cause = effort == limiter_.effort() ? "sampling.max_cpu_percent"
                                                  : "kernel.perf_event_max_sample_rate";
  Log(LogLevel::kInfo, "sampling at {} Hz with {} bytes of stack{}", effort.frequency,
      effort.stack_bytes,
      effort == limiter_.full() ? " again" : fmt::format(", because of {}", cause));
  return since;
}

void SamplingControl::Declare(Nanos until) {
  if (until <= declared_) return;
  const Nanos since = std::exchange(declared_, until);
  if (effort_.frequency < limiter_.full().frequency) {
    sink_.OnHole({HoleCause::kLowerFrequency, since, until, -1, effort_.frequency});
  }
  if (effort_.stack_bytes < limiter_.full().stack_bytes) {
    sink_.OnHole({HoleCause::kShorterStacks, since, until, -1, effort_.stack_bytes});
  }
}

std::vector<EventInfo> SamplingControl::events() const {
  std::vector<EventInfo> events;
  for (const PlannedEvent& event : collector_.events(StreamRole::kSamples)->plan().events) {
    events.push_back({event.name, event.attr.type, event.attr.config, config_.sampling.frequency});
  }
  return events;
}

StackMode SamplingControl::stacks() const {
  const bool unsupported = config().stacks == StackMode::kUnwind && !Unwinds(config());
  return unsupported ? StackMode::kFramePointer : config().stacks;
}

std::vector<std::string> SamplingControl::Warnings() const {
  std::vector<std::string> warnings;
  if (stacks() != config().stacks) {
    warnings.emplace_back(
        "stacks are by frame pointer, since there is no unwinder for this architecture; build "
        "programs with -fno-omit-frame-pointer");
  }
  if (config_.tracking.text_poke && !features_.text_poke) {
    warnings.emplace_back("tracking.text_poke has no effect; it needs Linux 5.9 or later");
  }
  if (effort_.frequency < limiter_.effort().frequency) {
    warnings.push_back(fmt::format(
        "the kernel allows only {} Hz; raise kernel.perf_event_max_sample_rate, or lower "
        "sampling.frequency",
        effort_.frequency));
  }
  if (limiter_.effort() != limiter_.full()) {
    warnings.emplace_back(
        "sampling is reduced to keep within sampling.max_cpu_percent, and within half of one CPU; "
        "raise that limit, or lower sampling.frequency");
  }
  return warnings;
}

}  // namespace profd
