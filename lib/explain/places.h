// What a single stack of the evidence says.
#pragma once

#include "lib/explain/evidence.h"

namespace profd::explain {

// The node of the innermost function that is most the program's own.
uint32_t SiteOf(const Evidence& evidence, uint32_t stack);
uint32_t SiteFunctionOf(const Evidence& evidence, uint32_t stack);

// The nearest other function that is as much the program's own. Empty if there is none.
std::string CallerOf(const Evidence& evidence, uint32_t node);

// "fsync". Empty if the stack shows none.
std::string SystemCallOf(const Evidence& evidence, uint32_t stack);

// Whether all of a program's code runs under it, as under main.
bool IsEntryPoint(std::string_view function);

// The kernel's, for want of memory.
inline constexpr std::string_view kReclaimFunctions[] = {
    "try_to_free_*pages",           "balance_pgdat",    "compact_zone",
    "*mem_cgroup_handle_over_high", "reclaim_throttle", "do_swap_page"};

class FunctionMatcher {
 public:
  // In a pattern, * stands for any text.
  FunctionMatcher(const Evidence& evidence, std::span<const std::string_view> patterns)
      : names_(evidence.names()), patterns_(patterns), matches_(names_.functions.size()) {}

  bool In(uint32_t stack);

 private:
  const Profile& names_;
  std::span<const std::string_view> patterns_;
  std::vector<std::optional<bool>> matches_;  // By function.
};

}  // namespace profd::explain
