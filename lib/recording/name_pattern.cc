#include "lib/recording/name_pattern.h"

#include "lib/base/text.h"

namespace profd {
namespace {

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
  const std::string_view bare = WithoutParameters(function);
  return bare == function ? WithoutParameters(pattern) == function : MatchesPattern(pattern, bare);
}

}  // namespace profd
