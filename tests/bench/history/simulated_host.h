// The history of a host with 64 half-busy CPUs, sampled at 99 Hz.
#pragma once

#include <string>

#include "daemon/record/buffer/rolling_buffer.h"

namespace profd::test {

inline constexpr int kSimulatedCpus = 64;
inline constexpr Nanos kSimulatedSegment = 2 * kMinute;

// One segment, from the real encoder.
Segment SimulateSegment();

// Records until the buffer has evicted a quarter of what it holds. Returns the number of samples.
uint64_t Overfill(RollingBuffer& buffer);

// Repeats a segment through the real writer, as an earlier boot that ends at `wall_end`.
void WriteHistory(const std::string& state_dir, const Segment& model, Nanos length, Nanos wall_end);

// Gives the programs of that history their symbols.
void NameFunctions(const std::string& state_dir);

}  // namespace profd::test
