// Measures what one trigger watches.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "daemon/base/stuck_threads.h"
#include "daemon/config/config.h"
#include "daemon/watch/host_files.h"
#include "daemon/watch/trigger_status.h"
#include "lib/recording/vitals.h"

namespace profd {

struct Reading {
  std::optional<double>
      value;           // Since the last reading: a percentage, or a number of kills or threads.
  std::string cgroup;  // Where it was measured; empty for the host.
  TriggerState state = TriggerState::kArmed;  // Or kWaiting or kUnsupported...
  std::string problem;                        // ...for this reason.
};

class Probe {
 public:
  virtual ~Probe() = default;

  static std::unique_ptr<Probe> For(const TriggerConfig& config, const HostRoots& roots,
                                    std::function<StuckThreads()> stuck = {});

  // `vitals` has the time. The first reading only sets the baseline.
  virtual Reading Read(const Vitals& vitals) = 0;
};

}  // namespace profd
