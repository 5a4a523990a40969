#pragma once

#include <string>
#include <vector>

#include "daemon/config/config.h"

namespace profd {

// What a reload makes of the settings that it has read.
struct ReloadPlan {
  Config config;
  std::vector<std::string> applied;   // The keys that change now.
  std::vector<std::string> deferred;  // Those that keep their values until a restart.
};

ReloadPlan PlanReload(const Config& running, const Config& loaded);

}  // namespace profd
