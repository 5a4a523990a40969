#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "daemon/watch/host_files.h"
#include "lib/recording/workload_vitals.h"

namespace profd {

// Samples busy cgroups and resident memory. It has its own thread, so that triggers never wait for
// it. Destroy it before the recorder.
class WorkloadMonitor {
 public:
  // `on_reading` is for Recorder::AddWorkloads, and gets no empty ones.
  WorkloadMonitor(HostRoots roots, std::function<void(WorkloadReading)> on_reading);
  ~WorkloadMonitor();

 private:
  void Run();
  // False if it is time to stop.
  bool Pause();

  const HostRoots roots_;
  const std::function<void(WorkloadReading)> on_reading_;
  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace profd
