#include "daemon/config/loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "daemon/config/settings.h"
#include "daemon/config/value_types.h"
#include "lib/base/file.h"
#include "lib/base/host_port.h"
#include "lib/base/text.h"
#include "lib/base/text_file.h"
#include "lib/base/typed_text.h"

namespace profd {
namespace {

constexpr size_t kMaxFileBytes = kMiB;
constexpr size_t kMaxProblemsShown = 20;
constexpr size_t kMaxLabels = 32;
constexpr size_t kMaxLabelName = 128;
constexpr size_t kMaxLabelValue = 1024;

using Kind = SettingValue::Kind;

const Setting* Find(const std::vector<Setting>& settings, std::string_view key) {
  const auto found = std::ranges::find(settings, key, &Setting::key);
  return found == settings.end() ? nullptr : &*found;
}

std::vector<std::string> KeysOf(const std::vector<Setting>& settings) {
  std::vector<std::string> keys;
  for (const Setting& setting : settings) keys.push_back(setting.key);
  return keys;
}

// Applies assignments in turn, and collects every problem so that one run shows them all.
class ConfigBuilder {
 public:
  ConfigBuilder() = default;
  ConfigBuilder(const ConfigBuilder&) = delete;

  void Apply(const Result<std::vector<Assignment>>& assignments) {
    if (!assignments.ok()) return problems_.push_back(assignments.error().message);
    trigger_origins_.clear();
    for (const Assignment& assignment : *assignments) Apply(assignment);
  }

  Result<Config> Finish() {
    // A value that was refused would make these complain about what is not wrong.
    if (problems_.empty()) CheckCombinations();
    if (problems_.empty()) return config_;
    std::string message;
    for (size_t i = 0; i < std::min(problems_.size(), kMaxProblemsShown); ++i) {
      message += (i == 0 ? "" : "\n") + problems_[i];
    }
    if (problems_.size() > kMaxProblemsShown) {
      message += fmt::format("\nand {} more", problems_.size() - kMaxProblemsShown);
    }
    return Error{Code::kInvalidArgument, message};
  }

 private:
  void Complain(std::string_view origin, std::string_view key, std::string_view complaint) {
    problems_.push_back(Printable(fmt::format("{}: {}: {}", origin, key, complaint)));
  }

  void Apply(const Assignment& assignment) {
    std::string_view key = assignment.key;
    if (const Setting* setting = Find(settings_, key)) {
      origins_[assignment.key] = assignment.origin;
      Assign(*setting, assignment, key);
    } else if (key == "trigger" || key.starts_with("trigger.")) {
      ApplyTriggers(assignment);
    } else if (TakePrefix(key, "labels.")) {
      ApplyLabel(assignment, std::string(key));
    } else if (!IsSection(key)) {
      Complain(assignment.origin, key, "unknown setting; " + Suggestion(key));
    } else if (assignment.value.kind != Kind::kEmptyTable) {
      Complain(assignment.origin, key,
               fmt::format("is a section; write [{}] and then its keys", key));
    }
  }

  void Assign(const Setting& setting, const Assignment& assignment, std::string_view key) {
    if (const Status status = setting.assign(assignment.value); !status.ok()) {
      Complain(assignment.origin, key, status.error().message);
    }
  }

  bool IsSection(std::string_view key) const {
    return key == "labels" || std::ranges::any_of(settings_, [&](const Setting& setting) {
             return setting.key.starts_with(std::string(key) + ".");
           });
  }

  std::string Suggestion(std::string_view key) const {
    std::vector<std::string> keys = KeysOf(settings_);
    keys.emplace_back("trigger");
    const size_t dot = key.find('.');
    const bool meant_label =
        dot != key.npos &&
        NearestName(key.substr(0, dot),
                    {"labels", "alerts", "sampling", "tracking", "buffer", "history", "captures",
                     "symbols", "server", "http", "waits"}) == "labels";
    if (meant_label) keys.push_back("labels" + std::string(key.substr(dot)));
    return "the nearest valid key is " + NearestName(key, keys);
  }

  void ApplyLabel(const Assignment& assignment, const std::string& name) {
    const auto value = TextType().parse(assignment.value);
    if (!value.ok()) return Complain(assignment.origin, assignment.key, value.error().message);
    if (name.empty() || name.size() > kMaxLabelName || Printable(name) != name ||
        value->size() > kMaxLabelValue) {
      return Complain(assignment.origin, assignment.key,
                      fmt::format("a label's name has 1 to {} printable bytes, and its value at "
                                  "most {}",
                                  kMaxLabelName, kMaxLabelValue));
    }
    config_.labels[name] = *value;
    if (config_.labels.size() > kMaxLabels) {
      Complain(assignment.origin, assignment.key, fmt::format("more than {} labels", kMaxLabels));
    }
  }

  void ApplyTriggers(const Assignment& assignment) {
    const SettingValue& value = assignment.value;
    if (assignment.key == "trigger" && value.kind == Kind::kTables) {
      for (const Assignment& table : value.tables) AddTrigger(table);
    } else if (assignment.key == "trigger" && value.kind == Kind::kList && value.list.empty()) {
      config_.triggers.clear();
    } else {
      Complain(assignment.origin, assignment.key,
               "each trigger starts with [[trigger]], in double brackets, or is an item of "
               "trigger = [{name = \"busy\", when = \"cpu\"}]");
    }
  }

  void AddTrigger(const Assignment& table) {
    TriggerConfig trigger;
    const std::vector<Setting> settings = SettingsOf(trigger);
    const size_t earlier_problems = problems_.size();
    for (const Assignment& field : table.fields) {
      if (const Setting* setting = Find(settings, field.key)) {
        Assign(*setting, field, "trigger." + field.key);
      } else if (Find(settings_, field.key) != nullptr) {
        Complain(field.origin, field.key, "is inside a [[trigger]]; move it above every section");
      } else {
        Complain(field.origin, "trigger." + field.key,
                 "unknown setting; the nearest valid key is " +
                     NearestName(field.key, KeysOf(settings)));
      }
    }
    if (problems_.size() > earlier_problems) return;
    for (const std::string_view required : {"name", "when"}) {
      if (std::ranges::count(table.fields, required, &Assignment::key) == 0) {
        return Complain(table.origin, "trigger", fmt::format("needs a \"{}\"", required));
      }
    }
    if (trigger.when == TriggerKind::kBlocked &&
        std::ranges::count(table.fields, "above", &Assignment::key) == 0) {
      trigger.above = 0;
    }
    if (trigger.before + trigger.after == 0) {
      Complain(table.origin, "trigger", "would keep nothing; set \"before\" or \"after\"");
    }
    if (const auto [first, fresh] = trigger_origins_.emplace(trigger.name, table.origin); !fresh) {
      Complain(
          table.origin, "trigger.name",
          fmt::format("\"{}\" is already used at {}; rename one", trigger.name, first->second));
    }
    std::erase_if(config_.triggers,
                  [&](const TriggerConfig& earlier) { return earlier.name == trigger.name; });
    config_.triggers.push_back(trigger);
  }

  bool IsSet(std::string_view key) const {
    const std::string value = Find(settings_, key)->print();
    return value != "\"\"" && value != "[]";
  }

  void Require(const std::string& key, std::initializer_list<std::string_view> others,
               std::string_view reason) {
    std::string missing;
    for (const std::string_view other : others) {
      if (!IsSet(other)) missing += fmt::format("{}{}", missing.empty() ? "" : ", ", other);
    }
    if (IsSet(key) && !missing.empty()) {
      Complain(origins_[key], key, fmt::format("{}; set {}", reason, missing));
    }
  }

  void CheckCombinations() {
    Require("server.listen", {"server.tls.cert", "server.tls.key", "server.tls.client_ca"},
            "TCP is served only with mutual TLS");
    Require("http.tls.cert", {"http.tls.key"}, "a certificate needs its key");
    Require("http.tls.key", {"http.tls.cert"}, "a key needs its certificate");
    if (const auto http = ParseHostPort(config_.http.listen); http.ok() && !http->IsLoopback()) {
      for (const char* token : {"http.token_file", "http.read_token_file"}) {
        Require(token, {"http.tls.cert", "http.tls.key"}, "off loopback the token needs TLS");
      }
    }
    Require("alerts.forward.hosts",
            {"alerts.forward.tls.cert", "alerts.forward.tls.key", "alerts.forward.tls.ca"},
            "alerts are forwarded only with mutual TLS");
    if (config_.alerts.before + config_.alerts.after == 0) {
      Complain(origins_["alerts.before"], "alerts.before",
               "an alert would keep nothing; set this or alerts.after");
    }
  }

  Config config_;
  const std::vector<Setting> settings_ = SettingsOf(config_);
  std::map<std::string, std::string> origins_;
  std::map<std::string, std::string> trigger_origins_;  // Of the source being applied.
  std::vector<std::string> problems_;
};

Result<std::vector<Assignment>> ReadConfigFile(const std::string& path) {
  PROFD_ASSIGN(const std::string bytes, ReadFile(path, kMaxFileBytes));
  const auto text = DecodeTextFile(bytes);
  if (!text.ok()) return text.error().Within(path);
  return ReadAssignments(*text, path);
}

Result<std::vector<std::string>> DropInFiles(const std::string& main_file) {
  const std::string directory = main_file.substr(0, main_file.rfind('/') + 1) + "conf.d";
  auto names = ListDirectory(directory);
  std::vector<std::string> paths;
  if (!names.ok()) {
    const int cause = names.error().system_errno;
    if (cause == ENOENT || cause == ENOTDIR) return paths;
    return names.error();
  }
  for (const std::string& name : *names) {
    // Editors keep lock and swap files under hidden names.
    if (name.starts_with('.') || !NormalizeTyped(name).ends_with(".toml")) continue;
    paths.push_back(directory + "/" + name);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

Result<Config> LoadConfig(const ConfigSource& source) {
  ConfigBuilder builder;
  const auto main = ReadConfigFile(source.file);
  if (main.ok() || source.file_required || main.error().system_errno != ENOENT) builder.Apply(main);
  PROFD_ASSIGN(const std::vector<std::string> drop_ins, DropInFiles(source.file));
  for (const std::string& path : drop_ins) builder.Apply(ReadConfigFile(path));
  for (const std::string& text : source.overrides) builder.Apply(ReadOverride(text));
  return builder.Finish();
}

}  // namespace profd
