#include "daemon/record/rings/event_set.h"

#include <fmt/core.h>
#include <sys/epoll.h>

#include <algorithm>

namespace profd {
namespace {

bool Includes(const std::vector<int>& cpus, int cpu) {
  return cpus.empty() || std::ranges::binary_search(cpus, cpu);
}

Error ExplainFailure(const PlannedEvent& event, int cpu, const Error& error) {
  const int number = error.system_errno;
  if (event.attr.type == PERF_TYPE_HARDWARE && (number == ENOENT || number == EOPNOTSUPP)) {
    return {Code::kFailedPrecondition,
            fmt::format("cannot sample \"{}\": CPU {} has no PMU (hardware counters) that can "
                        "sample it, as is usual in a virtual machine. Set sampling.events to "
                        "[\"cpu-clock\"], or have the hypervisor expose the PMU",
                        event.name, cpu),
            number};
  }
  if (number == ENODEV) return {Code::kUnavailable, fmt::format("CPU {} is offline", cpu), number};
  return event.attr.freq ? error.Within(fmt::format("cannot sample \"{}\"", event.name)) : error;
}

Result<PerfEvent> OpenPlanned(const PlannedEvent& planned, int cpu) {
  perf_event_attr attr = planned.attr;
  Result<PerfEvent> event = PerfEvent::Open(attr, cpu);
  if (!event.ok() && event.error().system_errno == ENOENT && planned.older_config) {
    attr.config = *planned.older_config;
    event = PerfEvent::Open(attr, cpu);
  }
  if (!event.ok()) return ExplainFailure(planned, cpu, event.error());
  return event;
}

uint64_t TimeWithoutCounter(const std::vector<PerfEvent>& events) {
  uint64_t time = 0;
  for (const PerfEvent& event : events) {
    const PerfEvent::Counts counts = event.Read();
    time += counts.time_enabled - counts.time_running;
  }
  return time;
}

}  // namespace

struct EventSet::OnCpu {
  std::vector<PerfEvent> events;  // The first owns the ring.
  std::optional<RingMemory> memory;
  std::optional<RecordStream> stream;
  bool enabled = false;
};

EventSet::EventSet(RingPlan plan, int epoll_fd) : plan_(std::move(plan)), epoll_fd_(epoll_fd) {}

EventSet::~EventSet() = default;

Status EventSet::Open(int cpu) {
  if (!Includes(plan_.cpus, cpu)) return {};
  auto on_cpu = std::make_unique<OnCpu>();
  RecordStream::Options options{plan_.role, cpu, plan_.largest_record, plan_.layout};
  for (size_t i = 0; i < plan_.events.size(); ++i) {
    const PlannedEvent& planned = plan_.events[i];
    if (!Includes(planned.cpus, cpu)) continue;
    PROFD_ASSIGN(PerfEvent event, OpenPlanned(planned, cpu));
    if (planned.attr.type == PERF_TYPE_HARDWARE) {
      options.time_without_counter = [events = &on_cpu->events] {
        return TimeWithoutCounter(*events);
      };
    }
    if (on_cpu->memory) {
      PROFD_TRY(event.WriteInto(on_cpu->events.front()));
    } else {
      PROFD_ASSIGN(on_cpu->memory, RingMemory::Map(event, plan_.ring_bytes));
    }
    options.events.push_back({event.Read().id, static_cast<uint16_t>(i)});
    on_cpu->events.push_back(std::move(event));
  }
  if (!on_cpu->memory) return {};

  if (plan_.lost_count) {
    options.count_lost = [events = &on_cpu->events] {
      uint64_t lost = 0;
      for (const PerfEvent& event : *events) lost += event.Read().lost;
      return lost;
    };
  }
  options.restart_events = [this, cpu] {
    if (!Find(cpu)->enabled) return;
    Disable(cpu);
    Enable(cpu);
  };
  on_cpu->stream.emplace(on_cpu->memory->Reader(), std::move(options));
  epoll_event interest{.events = EPOLLIN | EPOLLET};
  if (!plan_.steady &&
      epoll_ctl(epoll_fd_, EPOLL_CTL_ADD, on_cpu->events.front().fd(), &interest) != 0) {
    return SystemError("cannot watch a perf ring");
  }
  cpus_[cpu] = std::move(on_cpu);
  return {};
}

void EventSet::Close(int cpu) { cpus_.erase(cpu); }

EventSet::OnCpu* EventSet::Find(int cpu) const {
  const auto found = cpus_.find(cpu);
  return found == cpus_.end() ? nullptr : found->second.get();
}

void EventSet::Switch(int cpu, bool enabled) {
  OnCpu* on_cpu = Find(cpu);
  if (on_cpu == nullptr) return;
  on_cpu->enabled = enabled;
  std::ranges::for_each(on_cpu->events, enabled ? &PerfEvent::Enable : &PerfEvent::Disable);
}

uint64_t EventSet::TimeEnabled(int cpu) const {
  const OnCpu* on_cpu = Find(cpu);
  return on_cpu != nullptr ? on_cpu->events.front().Read().time_enabled : 0;
}

Nanos EventSet::LastRecordTime(int cpu) const {
  const OnCpu* on_cpu = Find(cpu);
  return on_cpu != nullptr ? on_cpu->stream->last_time() : 0;
}

void EventSet::AppendStreams(std::vector<RecordStream*>& streams) const {
  for (const auto& [cpu, on_cpu] : cpus_) streams.push_back(&*on_cpu->stream);
}

std::vector<int> EventSet::cpus() const {
  std::vector<int> cpus;
  for (const auto& [cpu, on_cpu] : cpus_) cpus.push_back(cpu);
  return cpus;
}

uint64_t EventSet::ring_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [cpu, on_cpu] : cpus_) bytes += on_cpu->memory->bytes();
  return bytes;
}

}  // namespace profd
