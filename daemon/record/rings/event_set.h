#pragma once

#include <map>
#include <memory>
#include <vector>

#include "daemon/record/rings/event_plan.h"

namespace profd {

// A plan's events and their ring, open on some CPUs.
class EventSet {
 public:
  // The rings that need it are added to the epoll instance.
  EventSet(RingPlan plan, int epoll_fd);
  ~EventSet();

  // Opens the events, disabled, unless the plan leaves the CPU out. kUnavailable if it is offline.
  Status Open(int cpu);
  void Close(int cpu);
  void Enable(int cpu) { Switch(cpu, true); }
  void Disable(int cpu) { Switch(cpu, false); }

  // Both are 0 for a CPU that is not open. The first interrupts the CPU.
  uint64_t TimeEnabled(int cpu) const;
  Nanos LastRecordTime(int cpu) const;

  void AppendStreams(std::vector<RecordStream*>& streams) const;
  std::vector<int> cpus() const;
  uint64_t ring_bytes() const;
  const RingPlan& plan() const { return plan_; }

 private:
  struct OnCpu;
  OnCpu* Find(int cpu) const;
  void Switch(int cpu, bool enabled);

  RingPlan plan_;
  int epoll_fd_;
  std::map<int, std::unique_ptr<OnCpu>> cpus_;
};

}  // namespace profd
