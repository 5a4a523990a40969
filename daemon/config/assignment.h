// What a file or --set says, before any of it is checked. This keeps TOML out of the settings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace profd {

struct Assignment;

struct SettingValue {
  // Integers and booleans are text too. A decimal has lost its spelling: 1.10 is 1.1.
  enum class Kind { kText, kDecimal, kList, kTables, kEmptyTable, kOther };

  Kind kind = Kind::kText;
  std::string text;
  std::vector<std::string> list;
  std::vector<Assignment> tables;  // One for each [[header]], which has only an origin and fields.
};

struct Assignment {
  std::string origin;  // "FILE:LINE" or "--set".
  std::string key;     // Dotted.
  SettingValue value;
  std::vector<Assignment> fields;
};

// In the order of the file's lines.
Result<std::vector<Assignment>> ReadAssignments(std::string_view toml, const std::string& path);

// KEY=VALUE, where the value is TOML if it looks like it, and otherwise plain text.
Result<std::vector<Assignment>> ReadOverride(std::string_view text);

}  // namespace profd
