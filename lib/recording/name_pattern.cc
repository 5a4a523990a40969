#include "lib/recording/name_pattern.h"

#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kLongestBriefName = 60;

// "Cart::Total" of "Cart::Total(int) const". Other names stay whole.
std::string_view WithoutParameters(std::string_view name) {
  const size_t close = name.rfind(')');
  if (close == name.npos) return name;
  for (const std::string_view word : Split(name.substr(close + 1), ' ')) {
    if (word != "const" && word != "volatile" && word != "&" && word != "&&") return name;
  }
  for (size_t at = close, depth = 0; at > 0; --at) {
    depth += name[at] == ')' ? 1 : 0;
    if (name[at] != '(' || --depth > 0) continue;
    return name.substr(0, at).ends_with("operator") ? name : name.substr(0, at);
  }
  return name;
}

// Rust's "<T as Trait>::f" and the likes of "operator<" stay as they are.
std::string ReplaceTemplateArguments(std::string_view name, std::string_view replacement) {
  std::string replaced;
  int depth = 0;
  for (const char c : name) {
    if (c == '<' && depth++ == 0) replaced += replacement;
    if (depth == 0) replaced += c;
    if (c == '>' && --depth < 0) break;
  }
  return depth == 0 && !name.starts_with('<') ? replaced : std::string(name);
}

}  // namespace

bool MatchesPattern(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  // The earliest place for each part leaves the most room for the rest.
  for (; star != pattern.npos; star = pattern.find('*')) {
    const size_t found = text.find(pattern.substr(0, star));
    if (found == text.npos) return false;
    text.remove_prefix(found + star);
    pattern.remove_prefix(star + 1);
  }
  return text.ends_with(pattern);
}

bool MatchesComm(std::string_view pattern, std::string_view comm) {
  return pattern.substr(0, kCommLength) == comm || MatchesPattern(pattern, comm);
}

bool MatchesFunction(std::string_view pattern, std::string_view function) {
  if (MatchesPattern(pattern, function)) return true;
  // People leave out a Python function's file, and the prefix too.
  if (constexpr std::string_view kPrefix = "py::"; function.starts_with(kPrefix)) {
    const std::string_view name = function.substr(0, function.find(':', kPrefix.size()));
    return MatchesPattern(pattern, name) || MatchesPattern(pattern, name.substr(kPrefix.size()));
  }
  const std::string_view bare = WithoutParameters(function);
  if (bare == function ? WithoutParameters(pattern) == function : MatchesPattern(pattern, bare)) {
    return true;
  }
  return bare.find('<') != bare.npos && MatchesPattern(pattern, ReplaceTemplateArguments(bare, ""));
}

std::string FoldTemplateArguments(std::string_view function) {
  return ReplaceTemplateArguments(function, "<…>");
}

std::string BriefFunctionName(std::string_view function) {
  return function.size() > kLongestBriefName ? FoldTemplateArguments(function)
                                             : std::string(function);
}

}  // namespace profd
