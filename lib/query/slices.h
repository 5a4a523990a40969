// A window's time, cut into equal steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/recording/hole.h"
#include "lib/recording/vitals.h"

namespace profd {

struct Slice {
  Nanos wall_begin = 0;
  Nanos length = 0;     // The last of a window may be shorter than the others.
  Nanos recorded = 0;   // Its length without the holes in which nothing at all was sampled.
  uint64_t weight = 0;  // Of the rows of the profile's first event that begin in it.
  Vitals vitals;        // Averages; its time is not used.
};

// The slices of [begin, end), with no weight yet. Holes and vitals are in order of time.
std::vector<Slice> CutIntoSlices(Nanos begin, Nanos end, Nanos step, Nanos wall_offset,
                                 std::span<const Hole> holes, std::span<const Vitals> vitals);

// The shortest step of 1 ms, 2 ms, 5 ms, 10 ms and so on that makes at most `most` slices.
Nanos RoundStep(Nanos span, size_t most);

Nanos RecordedTime(std::span<const Slice> slices);
uint64_t TotalWeight(std::span<const Slice> slices);

}  // namespace profd
