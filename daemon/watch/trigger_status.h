#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/config/config.h"

namespace profd {

enum class TriggerState : uint8_t {
  kArmed,
  kCoolingDown,
  kWaiting,      // Its cgroup does not exist now, or has no limit to be throttled by.
  kUnsupported,  // The host cannot measure it.
};

// "armed", "cooling_down", "waiting" or "unsupported".
std::string_view NameOf(TriggerState state);

struct TriggerStatus {
  TriggerConfig config;
  TriggerState state = TriggerState::kArmed;
  std::string problem;          // Why it is waiting or unsupported, with the remedy.
  std::optional<double> value;  // The last second's percentage, or number of kills or threads.
  Nanos last_fired_wall = 0;    // 0 if never.
  uint64_t fired_total = 0;
  uint64_t suppressed_total = 0;  // Incidents that began during a cooldown.
};

}  // namespace profd
