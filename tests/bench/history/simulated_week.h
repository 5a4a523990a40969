// A week of the simulated host. Only the segments with an incident have samples, and the others a
// synthetic summary.
#pragma once

#include <string>
#include <vector>

#include "lib/base/clock.h"

namespace profd::test {

inline constexpr Nanos kWeek = 7 * kDay;

struct SimulatedIncident {
  Nanos wall_begin = 0;
  std::string kind;
};

// As an earlier boot that ends at `wall_end`.
std::vector<SimulatedIncident> WriteWeek(const std::string& state_dir, Nanos wall_end);

}  // namespace profd::test
