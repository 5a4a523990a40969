// The part of loader.h that prints and compares.
#include <fmt/core.h>

#include "daemon/config/loader.h"
#include "daemon/config/settings.h"
#include "daemon/config/value_types.h"

namespace profd {

std::string PrintConfig(const Config& config) {
  Config copy = config;
  std::string text;
  std::string section;
  for (const Setting& setting : SettingsOf(copy)) {
    const size_t dot = setting.key.rfind('.');
    if (dot != std::string::npos && setting.key.substr(0, dot) != section) {
      section = setting.key.substr(0, dot);
      text += fmt::format("\n[{}]\n", section);
    }
    text += fmt::format("{} = {}\n", setting.key.substr(dot + 1), setting.print());
  }
  text += "\n[labels]\n";
  for (const auto& [name, value] : config.labels) {
    const bool bare = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == name.npos;
    text += fmt::format("{} = {}\n", bare ? name : QuoteToml(name), QuoteToml(value));
  }
  for (TriggerConfig& trigger : copy.triggers) {
    text += "\n[[trigger]]\n";
    for (const Setting& setting : SettingsOf(trigger)) {
      text += fmt::format("{} = {}\n", setting.key, setting.print());
    }
  }
  return text;
}

std::vector<std::string> ChangedKeys(const Config& before, const Config& after) {
  Config old_config = before;
  Config new_config = after;
  const std::vector<Setting> old_settings = SettingsOf(old_config);
  const std::vector<Setting> new_settings = SettingsOf(new_config);
  std::vector<std::string> keys;
  for (size_t i = 0; i < old_settings.size(); ++i) {
    if (old_settings[i].print() != new_settings[i].print()) keys.push_back(old_settings[i].key);
  }
  if (before.labels != after.labels) keys.emplace_back("labels");
  if (before.triggers != after.triggers) keys.emplace_back("trigger");
  return keys;
}

}  // namespace profd
