// The table of settings, which drives parsing, printing, comparing and suggestions.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/config/assignment.h"
#include "daemon/config/config.h"
#include "lib/base/result.h"

namespace profd {

// A key, bound to a field of the object that the table was made for.
struct Setting {
  std::string key;
  std::function<Status(const SettingValue&)> assign;
  std::function<std::string()> print;  // The value as TOML.
};

// All but labels and triggers, with each section's keys together.
std::vector<Setting> SettingsOf(Config& config);

std::vector<Setting> SettingsOf(TriggerConfig& trigger);

}  // namespace profd
