#include "lib/recording/narrow_filter.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"

namespace profd {
namespace {

// `within(a, b)` says whether b selects all that a does.
template <typename T, typename Within = std::equal_to<>>
Status Narrow(std::string_view option, std::vector<T>& kept, const std::vector<T>& asked,
              Within within = {}) {
  if (asked.empty()) return {};
  for (const T& value : asked) {
    if (kept.empty() || std::ranges::any_of(kept, [&](const T& k) { return within(value, k); })) {
      continue;
    }
    std::string list;
    for (const T& k : kept) list += fmt::format(" {} {}", option, k);
    return Error{Code::kInvalidArgument,
                 Printable(fmt::format("this capture was kept with{}, so it does not have {} {}",
                                       list, option, value))};
  }
  kept = asked;
  return {};
}

bool BelowCgroup(const std::string& path, const std::string& ancestor) {
  const auto parts = Split(path, '/');
  const auto start = Split(ancestor, '/');
  return start.size() <= parts.size() && std::equal(start.begin(), start.end(), parts.begin());
}

}  // namespace

Result<Filter> NarrowFilter(const Filter& kept, const Filter& asked) {
  Filter both = kept;
  PROFD_TRY(Narrow("--pid", both.pids, asked.pids));
  PROFD_TRY(Narrow("--comm", both.comms, asked.comms));
  PROFD_TRY(Narrow("--cgroup", both.cgroups, asked.cgroups, BelowCgroup));
  PROFD_TRY(Narrow("--unit", both.units, asked.units, [](const auto& a, const auto& b) {
    return a == b || a == b + ".service" || a + ".service" == b;
  }));
  PROFD_TRY(Narrow("--container", both.containers, asked.containers,
                   [](const auto& a, const auto& b) { return a.starts_with(b); }));
  PROFD_TRY(Narrow("--cpu", both.cpus, asked.cpus));
  PROFD_TRY(Narrow("--event", both.events, asked.events));
  return both;
}

}  // namespace profd
