#include "daemon/record/rings/perf_rings.h"

#include <fmt/core.h>
#include <sys/epoll.h>

#include <algorithm>

#include "lib/recording/event_names.h"

namespace profd {
namespace {

bool Includes(const std::vector<int>& cpus, int cpu) {
  return cpus.empty() || std::ranges::binary_search(cpus, cpu);
}

// The coarse clock advances with the tick.
Nanos TickLength() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
  return resolution.tv_nsec;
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

class PerfRing final : public CpuRing {
 public:
  Status Open(const RingPlan& plan, int cpu) {
    RecordStream::Options options{plan.role, cpu, plan.largest_record, plan.layout};
    options.tick = TickLength();
    for (size_t i = 0; i < plan.events.size(); ++i) {
      const PlannedEvent& planned = plan.events[i];
      if (!Includes(planned.cpus, cpu)) continue;
      PROFD_ASSIGN(PerfEvent event, OpenPlanned(planned, cpu));
      if (planned.attr.type == PERF_TYPE_HARDWARE) {
        options.time_without_counter = [this] { return TimeWithoutCounter(); };
      }
      if (memory_) {
        PROFD_TRY(event.WriteInto(events_.front()));
      } else {
        PROFD_ASSIGN(memory_, RingMemory::Map(event, plan.ring_bytes));
      }
      if (plan.program >= 0) event.Attach(plan.program);
      options.events.push_back({event.Read().id, static_cast<uint16_t>(i),
                                IsClockEvent(planned.attr.type, planned.attr.config)});
      events_.push_back(std::move(event));
    }
    if (plan.lost_count) options.count_lost = [this] { return CountLost(); };
    options.restart_events = [this] {
      if (!enabled_) return;
      SetEnabled(false);
      SetEnabled(true);
    };
    if (memory_) stream_.emplace(memory_->Reader(), std::move(options));
    return {};
  }

  bool empty() const { return events_.empty(); }
  int fd() const { return events_.front().fd(); }

  void SetEnabled(bool enabled) override {
    enabled_ = enabled;
    std::ranges::for_each(events_, enabled ? &PerfEvent::Enable : &PerfEvent::Disable);
  }
  uint64_t TimeEnabled() const override { return events_.front().Read().time_enabled; }
  RecordStream& stream() override { return *stream_; }
  size_t bytes() const override { return memory_->bytes(); }

 private:
  uint64_t TimeWithoutCounter() const {
    uint64_t time = 0;
    for (const PerfEvent& event : events_) {
      const PerfEvent::Counts counts = event.Read();
      time += counts.time_enabled - counts.time_running;
    }
    return time;
  }

  uint64_t CountLost() const {
    uint64_t lost = 0;
    for (const PerfEvent& event : events_) lost += event.Read().lost;
    return lost;
  }

  std::vector<PerfEvent> events_;  // The first owns the ring.
  std::optional<RingMemory> memory_;
  std::optional<RecordStream> stream_;
  bool enabled_ = false;
};

}  // namespace

Result<std::unique_ptr<CpuRing>> PerfRings::Open(const RingPlan& plan, int cpu) {
  if (!Includes(plan.cpus, cpu)) return std::unique_ptr<CpuRing>();
  auto ring = std::make_unique<PerfRing>();
  PROFD_TRY(ring->Open(plan, cpu));
  if (ring->empty()) return std::unique_ptr<CpuRing>();
  epoll_event interest{.events = EPOLLIN | EPOLLET};
  if (!plan.steady && epoll_ctl(epoll_fd_, EPOLL_CTL_ADD, ring->fd(), &interest) != 0) {
    return SystemError("cannot watch a perf ring");
  }
  return std::unique_ptr<CpuRing>(std::move(ring));
}

}  // namespace profd
