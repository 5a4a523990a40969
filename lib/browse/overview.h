#pragma once

#include "lib/query/boots.h"

namespace profd {

// A long window's profile, from its segments' summaries. A stack is one function of a program.
// Each part is of one boot, oldest first, and only the measure of its filter counts.
Result<JoinedProfile> BuildOverview(std::span<const NamedWindow> parts, const SegmentHeader& latest,
                                    size_t most_slices);

}  // namespace profd
