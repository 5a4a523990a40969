#include "daemon/config/assignment.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <optional>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"

namespace profd {
namespace {

constexpr std::string_view kOverrideOrigin = "--set";

using Kind = SettingValue::Kind;

std::string OriginOf(const toml::node& node, const std::string& path) {
  return path.empty() ? std::string(kOverrideOrigin)
                      : fmt::format("{}:{}", path, node.source().begin.line);
}

std::optional<std::string> TextOf(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* boolean = node.as_boolean()) return boolean->get() ? "true" : "false";
  return std::nullopt;
}

std::vector<Assignment> Flatten(const toml::table& table, const std::string& path);

SettingValue ValueOf(const toml::node& node, const std::string& path) {
  if (const auto text = TextOf(node)) return {.text = *text};
  if (const auto* decimal = node.as_floating_point()) {
    return {.kind = Kind::kDecimal, .text = fmt::format("{}", decimal->get())};
  }
  if (node.is_table()) return {.kind = Kind::kEmptyTable};
  const toml::array* array = node.as_array();
  if (array == nullptr) return {.kind = Kind::kOther};
  SettingValue value{.kind = array->is_array_of_tables() ? Kind::kTables : Kind::kList};
  for (const toml::node& element : *array) {
    if (value.kind == Kind::kTables) {
      value.tables.push_back(
          {.origin = OriginOf(element, path), .fields = Flatten(*element.as_table(), path)});
    } else if (const auto text = TextOf(element)) {
      value.list.push_back(*text);
    } else {
      return {.kind = Kind::kOther};
    }
  }
  return value;
}

using Leaf = std::pair<std::string, const toml::node*>;

void CollectLeaves(const toml::table& table, const std::string& prefix, std::vector<Leaf>& leaves) {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + std::string(name.str());
    if (const toml::table* inner = node.as_table(); inner != nullptr && !inner->empty()) {
      CollectLeaves(*inner, key + ".", leaves);
    } else {
      leaves.emplace_back(key, &node);
    }
  }
}

std::vector<Assignment> Flatten(const toml::table& table, const std::string& path) {
  std::vector<Leaf> leaves;
  CollectLeaves(table, "", leaves);
  std::ranges::stable_sort(leaves, {},
                           [](const Leaf& leaf) { return leaf.second->source().begin.line; });
  std::vector<Assignment> assignments;
  for (const auto& [key, node] : leaves) {
    assignments.push_back({OriginOf(*node, path), key, ValueOf(*node, path)});
  }
  return assignments;
}

std::string_view LineOf(std::string_view text, size_t number) {
  for (; number > 1 && text.find('\n') != std::string_view::npos; --number) {
    text.remove_prefix(text.find('\n') + 1);
  }
  return Trim(text.substr(0, text.find('\n')));
}

// The remedy for the usual ways in which a line fails to be TOML.
std::string SyntaxHint(std::string_view line, std::string_view complaint) {
  const auto has = [&](std::string_view part) { return Contains(line, part); };
  if (Contains(complaint, "utf-8")) return "; save the file as UTF-8";
  if (Contains(complaint, "redefine")) return "; remove one of the two";
  if (has("“") || has("”") || has("‘") || has("’")) return "; use straight quotes";
  if (has("\u00a0")) return "; replace the no-break space with a plain one";
  if (line.starts_with(';') || line.starts_with("//")) return "; comments start with #";
  if (line.starts_with("```")) return "; remove the Markdown fence";
  if (!has("=")) return line.starts_with('[') ? "" : "; write KEY = VALUE";
  const std::string_view value =
      Trim(line.substr(0, line.find('#')).substr(std::min(line.find('=') + 1, line.find('#'))));
  if (value.empty() || value.find_first_of("\"'[{") != value.npos) return "";
  return fmt::format("; put the value in quotes: \"{}\"", Printable(value));
}

}  // namespace

Result<std::vector<Assignment>> ReadAssignments(std::string_view toml, const std::string& path) {
  try {
    return Flatten(toml::parse(toml), path);
  } catch (const toml::parse_error& error) {
    const size_t number = error.source().begin.line;
    const std::string_view line = LineOf(toml, number).substr(0, 200);
    return Error{
        Code::kInvalidArgument,
        fmt::format("{}:{}: `{}` is not valid TOML{} ({})", path, number, Printable(line),
                    SyntaxHint(line, error.description()), Printable(error.description()))};
  }
}

Result<std::vector<Assignment>> ReadOverride(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    return Error{
        Code::kInvalidArgument,
        fmt::format("--set: \"{}\" is not KEY=VALUE, such as buffer.max_age=5m", Printable(text))};
  }
  const std::string key(Trim(text.substr(0, equals)));
  std::string_view value = Trim(text.substr(equals + 1));
  if (value.find_first_of("\"'[{") == 0) {
    auto assignments = ReadAssignments("v = " + std::string(value), "");
    if (assignments.ok()) {
      for (Assignment& assignment : *assignments) assignment.key.replace(0, 1, key);
      return assignments;
    }
    // A shell has taken the quotes out of ["a","b"].
    if (value.ends_with(']') && TakePrefix(value, "[")) {
      value.remove_suffix(1);
      SettingValue list{.kind = Kind::kList};
      for (const std::string_view item : Split(value, ',')) list.list.emplace_back(Trim(item));
      return std::vector<Assignment>{{std::string(kOverrideOrigin), key, list}};
    }
  }
  return std::vector<Assignment>{{std::string(kOverrideOrigin), key, {.text = std::string(value)}}};
}

}  // namespace profd
