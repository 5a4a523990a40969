#include "daemon/record/pipeline/cost_warnings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

namespace profd {
namespace {

constexpr size_t kUsersNamed = 16;

}  // namespace

std::vector<std::string> CostWarnings(const CostReport& cost, double limit) {
  std::vector<std::string> warnings;
  if (const std::span<const uint32_t> users = cost.overdrawn; !users.empty()) {
    const size_t named = std::min(users.size(), kUsersNamed);
    warnings.push_back(fmt::format(
        "the new binaries of user {}{} are read late, to keep within sampling.max_cpu_percent, so "
        "their samples can lack callers or names; raise that limit",
        fmt::join(users.first(named), ", user "),
        named < users.size() ? fmt::format(" and {} more", users.size() - named) : ""));
  }
  if (limit > 0 && cost.recent[static_cast<size_t>(CostPart::kTracking)] > limit) {
    warnings.emplace_back(
        "following processes and their mappings costs more than sampling.max_cpu_percent; look for "
        "a storm of forks or of executable mappings with `profctl top --by process`");
  }
  return warnings;
}

}  // namespace profd
