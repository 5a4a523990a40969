#include "lib/explain/places.h"

#include "lib/base/text.h"
#include "lib/recording/name_pattern.h"

namespace profd::explain {

uint32_t SiteOf(const Evidence& evidence, uint32_t stack) {
  const std::vector<Profile::Node>& nodes = evidence.names().nodes;
  uint32_t site = stack;
  for (uint32_t node = stack; node != 0; node = nodes[node].parent) {
    if (evidence.OwnershipOf(nodes[node].function) > evidence.OwnershipOf(nodes[site].function))
      site = node;
  }
  return site;
}

uint32_t SiteFunctionOf(const Evidence& evidence, uint32_t stack) {
  return evidence.names().nodes[SiteOf(evidence, stack)].function;
}

std::string CallerOf(const Evidence& evidence, uint32_t node) {
  const Profile& names = evidence.names();
  const uint32_t callee = names.nodes[node].function;
  const Ownership least =
      std::clamp(evidence.OwnershipOf(callee), Ownership::kLibrary, Ownership::kOwn);
  for (; node != 0; node = names.nodes[node].parent) {
    const uint32_t function = names.nodes[node].function;
    if (function != callee && evidence.OwnershipOf(function) >= least)
      return names.functions[function].name;
  }
  return "";
}

std::string SystemCallOf(const Evidence& evidence, uint32_t stack) {
  std::string call;
  evidence.names().ForEachFunction(stack, [&](uint32_t function) {
    const std::string& name = evidence.names().functions[function].name;
    if (evidence.OwnershipOf(function) == Ownership::kKernel &&
        StartsWithAny(name, {"__x64_sys_", "__arm64_sys_"})) {
      call = name.substr(name.find("_sys_") + std::string_view("_sys_").size());
    }
  });
  return call;
}

bool IsEntryPoint(std::string_view function) {
  return function == "main" || function.ends_with(".main") ||
         StartsWithAny(function, {"py::<module>:", "py::main:"});
}

bool FunctionMatcher::In(uint32_t stack) {
  for (uint32_t node = stack; node != 0; node = names_.nodes[node].parent) {
    const uint32_t function = names_.nodes[node].function;
    if (!matches_[function]) {
      matches_[function] = std::ranges::any_of(patterns_, [&](std::string_view pattern) {
        return MatchesPattern(pattern, names_.functions[function].name);
      });
    }
    if (*matches_[function]) return true;
  }
  return false;
}

}  // namespace profd::explain
