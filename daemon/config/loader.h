// Reads, prints and compares configurations.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/config.h"
#include "lib/base/result.h"

namespace profd {

inline constexpr std::string_view kDefaultConfigFile = "/etc/profd/profd.toml";

// Later sources win: the file, conf.d/*.toml beside it in order of name, then the overrides.
struct ConfigSource {
  std::string file = std::string(kDefaultConfigFile);
  bool file_required = false;  // A file that the user named must exist; the default need not.

  // KEY=VALUE, as for --set. The keys of --socket and --state-dir are server.socket and state_dir.
  std::vector<std::string> overrides;
};

// The error has a line for each bad setting, which starts with its file and line.
Result<Config> LoadConfig(const ConfigSource& source);

// Every setting, as TOML that loads to the same configuration.
std::string PrintConfig(const Config& config);

// The keys whose values differ, such as "buffer.memory". All labels are "labels", and all triggers
// are "trigger".
std::vector<std::string> ChangedKeys(const Config& before, const Config& after);

// The word for the value in a configuration file.
std::string_view NameOf(StackMode mode);
std::string_view NameOf(TriggerKind kind);

}  // namespace profd
