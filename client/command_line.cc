#include "client/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "lib/base/typed_text.h"
#include "lib/base/version.h"

namespace profd::client {
namespace {

constexpr std::string_view kOverview = R"(Examples:
  profctl status
  profctl explain --last 1h
  profctl ui
  profctl snapshot --last 30s && perf report
  profctl snapshot --around 14:32 -o spike.html
  profctl top --last 5m --by process
  profctl top --waits --unit api
  profctl threads --at 03:12
  profctl diff --since 14:32 --until 14:34
  profctl top -i spike.tar.zst --by thread
  profctl snapshot --help

Exit status:
  0  done, with a warning if the window is only partly covered
  1  failed, or the window is wholly outside what is held
  2  bad usage
  3  daemon unreachable or access denied
  4  incomplete under --strict
  5  some hosts failed
With -- CMD it is CMD's status; 125 if profctl failed, 126 or 127 if CMD cannot run.)";

std::string LongName(const Option& option) { return option.name.substr(option.name.find("--")); }

class HelpFormatter final : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_(std::move(usage)) { column_width(26); }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "\nUsage: profctl " + usage_ + "\n";
  }

 private:
  std::string usage_;
};

void Declare(CLI::App& app, const std::vector<OptionGroup>& groups) {
  for (const OptionGroup& group : groups) {
    for (const Option& option : group.options) {
      CLI::Option* declared = option.value.empty()
                                  ? app.add_flag(option.name)->disable_flag_override()
                                  : app.add_option(option.name)->type_name(option.value);
      declared->description(option.help + (option.repeatable ? " (repeatable)" : ""))
          ->group(group.title)
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    }
  }
}

Status Collect(const CLI::App& app, const std::vector<OptionGroup>& groups, Arguments& arguments) {
  for (const OptionGroup& group : groups) {
    for (const Option& option : group.options) {
      const std::string name = LongName(option);
      for (const std::string& value : app.get_option(name)->results()) {
        if (arguments.Has(name) && !option.repeatable && !option.value.empty()) {
          return UsageError(name + " is given twice");
        }
        // The parser would let "-o --strict" write a file of that name.
        if (value.starts_with("--") && app.get_option_no_throw(value) != nullptr) {
          return UsageError(fmt::format("{} needs its {} before {}", name, option.value, value));
        }
        arguments.options[name].push_back(value);
      }
    }
  }
  return {};
}

Status RefuseUnknownOptions(const CLI::App& app) {
  for (const std::string& word : app.remaining()) {
    if (!word.starts_with('-')) continue;
    std::vector<std::string> names;
    for (const CLI::Option* option : app.get_options()) names.push_back(option->get_name());
    const std::string name = word.substr(0, word.find('='));
    if (app.get_parent() == nullptr) {
      for (const CLI::App* command : app.get_subcommands({})) {
        if (command->get_option_no_throw(name) == nullptr) continue;
        return UsageError(
            fmt::format("{} goes after a command, such as {}", name, command->get_name()));
      }
    }
    return UsageError(
        fmt::format("unknown option {}; the nearest is {}", name, NearestName(name, names)));
  }
  return {};
}

Status RefuseUnknownCommand(const CLI::App& app, const std::vector<Command>& commands) {
  PROFD_TRY(RefuseUnknownOptions(app));
  if (app.remaining().empty()) return {};
  std::vector<std::string> names;
  for (const Command& command : commands) names.push_back(command.name);
  const std::string word = app.remaining().front();
  return UsageError(
      fmt::format("unknown command \"{}\"; the nearest is {}", word, NearestName(word, names)));
}

Status RefuseOperands(const Command& command, const Arguments& arguments) {
  if (!command.operands.empty() || arguments.operands.empty()) return {};
  if (arguments.operands.front().ends_with(".tar.zst")) {
    return UsageError(fmt::format("unexpected \"{}\"; name a bundle to read with -i{}",
                                  arguments.operands.front(),
                                  command.runs_program ? ", and one to write with -o" : ""));
  }
  return UsageError(fmt::format(
      "unexpected \"{}\"; quote a value that has spaces{}", arguments.operands.front(),
      command.runs_program ? ", name the file with -o, and put -- before a command to run" : ""));
}

}  // namespace

Result<Invocation> ParseCommandLine(const std::vector<Command>& commands,
                                    const std::vector<OptionGroup>& common,
                                    std::vector<std::string> words) {
  CLI::App app("Takes profiles of the past from profd, the flight recorder for a host.");
  app.name("profctl")->allow_extras()->require_subcommand(0, 1);
  app.formatter(std::make_shared<HelpFormatter>("[OPTIONS] COMMAND"));
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("--version", fmt::format("profctl {}", Version()), "Show the version");
  Declare(app, common);
  for (const Command& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary);
    parser.group("Commands")->footer("Examples:\n" + command.examples);
    parser.formatter(std::make_shared<HelpFormatter>(
        fmt::format("{} [OPTIONS]{}{}{}", command.name, command.operands.empty() ? "" : " ",
                    command.operands, command.runs_program ? " [-- CMD ARG...]" : "")));
    Declare(parser, command.groups);
    Declare(parser, common);
  }
  app.footer(std::string(kOverview));

  const auto dashes = std::ranges::find(words, "--");
  const bool has_dashes = dashes != words.end();
  const std::vector<std::string> rest(dashes + has_dashes, words.end());
  words.erase(dashes, words.end());
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return Invocation{.text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Invocation{.text = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    return UsageError(error.what());
  }
  PROFD_TRY(RefuseUnknownCommand(app, commands));
  if (app.get_subcommands().empty()) {
    return UsageError("name a command, such as `profctl status`; `profctl --help` lists them");
  }

  const CLI::App& parser = *app.get_subcommands().front();
  const Command& command = *std::ranges::find(commands, parser.get_name(), &Command::name);
  Arguments arguments{.operands = parser.remaining()};
  PROFD_TRY(RefuseUnknownOptions(parser));
  PROFD_TRY(Collect(app, common, arguments));
  PROFD_TRY(Collect(parser, common, arguments));
  PROFD_TRY(Collect(parser, command.groups, arguments));
  std::ranges::copy(
      rest, std::back_inserter(command.runs_program ? arguments.program : arguments.operands));
  if (command.runs_program && has_dashes && rest.empty()) {
    return UsageError("-- needs a command to run after it");
  }
  PROFD_TRY(RefuseOperands(command, arguments));
  return Invocation{&command, std::move(arguments)};
}

}  // namespace profd::client
