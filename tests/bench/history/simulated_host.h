// The history of a host with 64 half-busy CPUs, sampled at 99 Hz.
#pragma once

#include <string>

#include "buffer/segment.h"

namespace profd::test {

inline constexpr int kSimulatedCpus = 64;
inline constexpr Nanos kSimulatedSegment = 2 * kMinute;

// One segment, from the real encoder.
Segment SimulateSegment();

// Repeats it through the real writer, as an earlier boot that ends at `wall_end`.
void WriteHistory(const std::string& state_dir, const Segment& model, Nanos length, Nanos wall_end);

}  // namespace profd::test
