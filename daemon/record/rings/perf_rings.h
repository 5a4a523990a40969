#pragma once

#include "daemon/record/rings/cpu_ring.h"

namespace profd {

// The kernel's rings, from perf_event_open.
class PerfRings final : public RingSource {
 public:
  // Rings that cannot be drained on a timer are added to the epoll instance.
  PerfRings(SystemRoots roots, int epoll_fd) : roots_(std::move(roots)), epoll_fd_(epoll_fd) {}

  Result<KernelFeatures> Probe() override { return ProbeKernel(roots_); }
  Result<std::unique_ptr<CpuRing>> Open(const RingPlan& plan, int cpu) override;

 private:
  SystemRoots roots_;
  int epoll_fd_;
};

}  // namespace profd
