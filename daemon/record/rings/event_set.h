#pragma once

#include <map>
#include <memory>
#include <vector>

#include "daemon/record/rings/cpu_ring.h"

namespace profd {

// A plan's events and their ring, open on some CPUs.
class EventSet {
 public:
  EventSet(RingPlan plan, RingSource& source) : plan_(std::move(plan)), source_(source) {}

  // Opens the events, disabled, unless the plan leaves the CPU out. kUnavailable if it is offline.
  Status Open(int cpu);
  void Close(int cpu) { rings_.erase(cpu); }
  bool Has(int cpu) const { return rings_.contains(cpu); }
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
  CpuRing* Find(int cpu) const;
  void Switch(int cpu, bool enabled);

  RingPlan plan_;
  RingSource& source_;
  std::map<int, std::unique_ptr<CpuRing>> rings_;
};

}  // namespace profd
