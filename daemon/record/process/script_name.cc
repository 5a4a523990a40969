#include "daemon/record/process/script_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "daemon/record/process/interpreters.h"
#include "lib/base/text.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

// Empty at the end, and for an empty word, which is what a rewritten command line is padded with.
std::string_view TakeArgument(std::string_view& arguments) {
  const size_t end = arguments.find('\0');
  if (end == std::string_view::npos) return arguments = {};
  const std::string_view word = arguments.substr(0, end);
  arguments.remove_prefix(end + 1);
  return word;
}

bool Has(std::string_view text, char letter) { return text.find(letter) != std::string_view::npos; }

bool GivesName(std::string_view path, std::string_view name) {
  return !name.empty() && BaseName(path).substr(0, kCommLength) == name;
}

std::string_view FileNameIn(std::string_view path) {
  if (ListHas("/dev/stdin /dev/fd/* /proc/*", path)) return {};
  while (path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = BaseName(path);
  const bool has_controls =
      std::ranges::any_of(name, [](unsigned char c) { return std::iscntrl(c) != 0; });
  return has_controls || Trim(name) != name || ListHas(". .. -*", name) ? "" : name;
}

std::string_view ModuleIn(std::string_view word) {
  const bool valid = std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 || Has("_.-/$", static_cast<char>(c));
  });
  return valid && !word.starts_with('-') ? word : "";
}

// For a #! line the kernel gives the interpreter, perhaps one option, and the script's path, and
// names the process after the script.
std::string_view ScriptOfShebang(const Invocation& invocation) {
  std::string_view rest = invocation.arguments;
  const std::string_view interpreter = TakeArgument(rest);
  if (!interpreter.starts_with('/') || GivesName(interpreter, invocation.name) ||
      GivesName(invocation.binary, invocation.name)) {
    return {};
  }
  const auto is_script = [&](std::string_view word) {
    return Has(word, '/') && GivesName(word, invocation.name);
  };
  const std::string_view first = TakeArgument(rest);
  if (is_script(first)) return FileNameIn(first);
  const std::string_view second = TakeArgument(rest);
  return first.starts_with('-') && is_script(second) ? FileNameIn(second) : "";
}

// Reads an interpreter's options, up to its script.
class OptionReader {
 public:
  OptionReader(const Interpreter& interpreter, std::string_view arguments)
      : syntax_(interpreter), rest_(arguments) {}

  std::string_view FindScript() {
    while (true) {
      const std::string_view word = TakeArgument(rest_);
      if (ListHas(syntax_.last_options, word)) return FileNameIn(TakeArgument(rest_));
      if (!word.starts_with('-') && !(syntax_.shell && word.starts_with('+'))) {
        // A file of further arguments may itself name the main class.
        return syntax_.takes_code || word.starts_with('@') ? "" : FileNameIn(word);
      }
      if (const Answer answer = ReadOption(word)) return *answer;
    }
  }

 private:
  using Answer = std::optional<std::string_view>;  // None means to read on.

  Answer ReadOption(std::string_view word) {
    if (ListHas(syntax_.flag_words, word)) return std::nullopt;
    const std::string_view name = word.starts_with("--") ? word.substr(0, word.find('=')) : word;
    const bool is_module = ListHas(syntax_.module_words, name);
    if (!is_module && !ListHas(syntax_.value_words, name)) return ReadLetters(word.substr(1));
    const std::string_view value =
        name == word ? TakeArgument(rest_) : word.substr(name.size() + 1);
    return is_module ? ModuleIn(value) : Skip(value);
  }

  Answer ReadLetters(std::string_view letters) {
    if (letters.empty()) return "";  // Standard input.
    letters.remove_prefix(std::min(letters.find_first_not_of(syntax_.flags), letters.size()));
    if (letters.empty()) return std::nullopt;
    const char letter = letters.front();
    const std::string_view attached = letters.substr(1);
    // Perl takes further options after a space.
    if (Has(syntax_.suffixes, letter)) {
      return attached.find_first_of(" \t\n\r\f\v") == std::string_view::npos ? Answer() : "";
    }
    if (syntax_.shell && !attached.empty()) return "";
    const std::string_view value = attached.empty() ? TakeArgument(rest_) : attached;
    // "-o stdin" and zsh's "-o SHIN_STD_IN" are long for -s.
    if (syntax_.shell &&
        absl::StrContains(
            absl::StrReplaceAll(absl::AsciiStrToLower(std::string(value)), {{"_", ""}, {"-", ""}}),
            "stdin")) {
      return "";
    }
    if (letter == syntax_.module) return ModuleIn(value);
    if (letter == syntax_.file) return FileNameIn(value);
    return Has(syntax_.values, letter) && !Has(attached, ' ') ? Skip(value) : "";
  }

  // Java expands @FILE in a value too, and such a word may stand for any number of them.
  Answer Skip(std::string_view value) const {
    const bool expands = value.starts_with('@') && ListHas(syntax_.programs, "java");
    return value.empty() || expands ? Answer("") : std::nullopt;
  }

  const Interpreter& syntax_;
  std::string_view rest_;
};

std::string_view ScriptOfInterpreter(const Invocation& invocation) {
  std::string_view rest = invocation.arguments;
  std::string_view called = BaseName(TakeArgument(rest));
  if (called.starts_with('-')) called.remove_prefix(1);  // A login shell.
  // A new title starts at the first word, and what it leaves of the others means nothing.
  const Interpreter* claimed = FindInterpreter(called);
  const Interpreter* real =
      invocation.binary == "busybox" ? claimed : FindInterpreter(invocation.binary);
  if (real == nullptr || claimed == nullptr) return {};
  if (claimed != real && !(claimed->shell && real->shell)) return {};
  return OptionReader(*real, rest).FindScript();
}

}  // namespace

bool MayRunScript(const Invocation& invocation) {
  return FindInterpreter(invocation.binary) != nullptr ||
         !GivesName(invocation.binary, invocation.name);
}

std::string ScriptOf(const Invocation& invocation) {
  if (!MayRunScript(invocation)) return "";
  std::string_view script = ScriptOfInterpreter(invocation);
  if (script.empty()) script = ScriptOfShebang(invocation);
  return std::string(script.size() <= kLongestScriptName ? script : "");
}

}  // namespace profd
