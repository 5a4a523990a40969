// How a command declares its options and reads what was typed, with no parser in sight.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd::client {

struct Session;

struct Option {
  std::string name;   // "--last", or "-o,--output". Arguments knows it by its long name.
  std::string value;  // What the help calls its value; empty for a flag.
  std::string help;
  bool repeatable = false;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

struct Arguments {
  std::map<std::string, std::vector<std::string>, std::less<>> options;
  std::vector<std::string> operands;
  std::vector<std::string> program;  // What follows "--", for a command that runs one.

  bool Has(std::string_view name) const { return options.contains(name); }
  std::vector<std::string> All(std::string_view name) const;
  std::string Text(std::string_view name, std::string_view fallback = "") const;

  // Their errors name the option.
  Result<Nanos> Duration(std::string_view name, Nanos fallback) const;
  Result<Nanos> WallTime(std::string_view name, Nanos wall_now) const;
  Result<int> Integer(std::string_view name, int fallback, int least, int most) const;
  Result<size_t> Choice(std::string_view name, const std::vector<std::string>& choices) const;

  // An error "OPTION reason" if any of these was given.
  Status Refuse(std::initializer_list<std::string_view> names, std::string_view reason) const;
};

struct Command {
  std::string name;
  std::string summary;
  std::string operands;  // As in the usage line, such as "ID"; empty if it takes none.
  bool runs_program = false;
  std::vector<OptionGroup> groups;
  std::string examples;

  // The exit status. An error is printed, and its code decides the status.
  std::function<Result<int>(Session&, const Arguments&)> run;
};

Error UsageError(std::string_view message);

}  // namespace profd::client
