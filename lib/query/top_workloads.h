// The parts of a Top that come from workload vitals.
#pragma once

#include <vector>

#include "lib/query/slices.h"
#include "lib/query/summary_merger.h"
#include "lib/recording/window.h"

namespace profd {

// The timeline of `top` has been made from `slices`.
void AddWorkloads(const WindowFacts& facts, std::span<const Slice> slices, Nanos wall_offset,
                  v1::Top& top);

// All but the timeline. It has a cgroup if the hosts that have readings agree on its path.
void MergeWorkloads(const std::vector<OfHost<v1::Top>>& tops, v1::Top& merged);

}  // namespace profd
