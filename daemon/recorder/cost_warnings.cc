#include "recorder/cost_warnings.h"

#include <fmt/core.h>

namespace profd {

std::vector<std::string> CostWarnings(const CostReport& cost, double limit) {
  std::vector<std::string> warnings;
  if (const std::vector<uint32_t>& users = cost.overdrawn; !users.empty()) {
    warnings.push_back(fmt::format(
        "the new binaries of user {}{} are read late, to keep within sampling.max_cpu_percent, so "
        "their samples can lack callers or names; raise that limit",
        users.front(), users.size() > 1 ? fmt::format(" and {} more", users.size() - 1) : ""));
  }
  if (limit > 0 && cost.recent[static_cast<size_t>(CostPart::kTracking)] > limit) {
    warnings.emplace_back(
        "following processes and their mappings costs more than sampling.max_cpu_percent; look for "
        "a storm of forks or of executable mappings with `profctl top --by process`");
  }
  return warnings;
}

}  // namespace profd
