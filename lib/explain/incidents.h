#pragma once

#include "lib/explain/finding.h"

namespace profd::explain {

// Merges each effect into its cause. The result has the weightiest first.
std::vector<Finding> MergeIntoIncidents(std::vector<Finding> findings);

}  // namespace profd::explain
