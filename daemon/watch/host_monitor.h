// Once a second, on one thread: samples the host's vital signs and evaluates the triggers.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "daemon/base/stuck_threads.h"
#include "daemon/config/config.h"
#include "daemon/keep/captures/capture_service.h"
#include "daemon/watch/trigger_status.h"
#include "lib/recording/vitals.h"

namespace profd {

// Thread-safe. Destroy it before the capture service and the recorder.
class HostMonitor {
 public:
  virtual ~HostMonitor() = default;

  // `on_vitals` is for Recorder::AddVitals, and `stuck` for Recorder::GetStuckThreads.
  static std::unique_ptr<HostMonitor> Start(const std::vector<TriggerConfig>& triggers,
                                            CaptureService& captures,
                                            std::function<void(const Vitals&)> on_vitals,
                                            std::function<StuckThreads()> stuck);

  // A trigger that keeps its name keeps its cooldown and its counts.
  virtual void Reconfigure(const std::vector<TriggerConfig>& triggers) = 0;

  // In the order of the configuration.
  virtual std::vector<TriggerStatus> GetStatus() const = 0;
};

}  // namespace profd
