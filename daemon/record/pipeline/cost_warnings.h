#pragma once

#include <string>
#include <vector>

#include "worker/sandbox/cpu_budget.h"

namespace profd {

// For status: what the CPU limit holds back, and what it cannot. `limit` is in CPUs.
std::vector<std::string> CostWarnings(const CostReport& cost, double limit);

}  // namespace profd
