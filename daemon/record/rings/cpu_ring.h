#pragma once

#include <memory>

#include "daemon/record/rings/event_plan.h"

namespace profd {

// A plan's events on one CPU, and the ring that they write into.
class CpuRing {
 public:
  virtual ~CpuRing() = default;
  virtual void SetEnabled(bool enabled) = 0;
  virtual uint64_t TimeEnabled() const = 0;  // Asking interrupts the CPU.
  virtual RecordStream& stream() = 0;
  virtual size_t bytes() const = 0;
};

// Where rings come from: the kernel, or a simulation of it.
class RingSource {
 public:
  virtual ~RingSource() = default;
  virtual Result<KernelFeatures> Probe() = 0;

  // Opens the events, disabled. Null if the plan has none for the CPU; kUnavailable if it is
  // offline.
  virtual Result<std::unique_ptr<CpuRing>> Open(const RingPlan& plan, int cpu) = 0;
};

}  // namespace profd
