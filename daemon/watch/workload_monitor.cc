#include "daemon/watch/workload_monitor.h"

#include <pthread.h>

#include <utility>

#include "daemon/watch/cgroup_sampler.h"
#include "daemon/watch/resident_sampler.h"

namespace profd {

WorkloadMonitor::WorkloadMonitor(HostRoots roots, std::function<void(WorkloadReading)> on_reading)
    : roots_(std::move(roots)), on_reading_(std::move(on_reading)), thread_([this] { Run(); }) {}

WorkloadMonitor::~WorkloadMonitor() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void WorkloadMonitor::Run() {
  pthread_setname_np(pthread_self(), "profd-vitals");
  CgroupSampler cgroups(CgroupTree(roots_).Directory("unified", ""));
  ResidentSampler processes(roots_.proc);
  uint64_t kills = UINT64_MAX;
  do {
    const Nanos now = MonotonicNow();
    WorkloadReading reading{now, cgroups.Sample(now), processes.Sample(now)};
    // Only the host's count has the kills under cgroup v1, and in a cgroup that went with its
    // victim.
    const uint64_t before =
        std::exchange(kills, ReadKeyed(roots_.proc + "/vmstat", "oom_kill").value_or(kills));
    if (kills > before) {
      const auto added = static_cast<double>(kills - before);
      reading.cgroups.push_back({{.path = "/"}, kWorkloadInterval, {.oom_kills = added}});
    }
    if (!reading.cgroups.empty() || !reading.processes.empty()) on_reading_(std::move(reading));
  } while (Pause());
}

bool WorkloadMonitor::Pause() {
  std::unique_lock lock(mutex_);
  return !stop_.wait_for(lock, std::chrono::nanoseconds(kWorkloadInterval),
                         [&] { return stopping_; });
}

}  // namespace profd
