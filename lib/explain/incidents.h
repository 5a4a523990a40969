#pragma once

#include "lib/explain/finding.h"

namespace profd::explain {

// Merges each effect into its cause. The result has the weightiest first.
std::vector<Finding> MergeIntoIncidents(std::vector<Finding> findings);

// Lets the latest of three alike, or of two light ones, stand for them all. The order stays.
void FoldRepeats(std::vector<Finding>& findings);

}  // namespace profd::explain
