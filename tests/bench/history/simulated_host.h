// The history of a host with 64 half-busy CPUs, sampled at 99 Hz.
#pragma once

#include <string>

#include "daemon/keep/history/disk.h"
#include "daemon/record/buffer/rolling_buffer.h"
#include "lib/symbols/symbol_table.h"

namespace profd::test {

inline constexpr int kSimulatedCpus = 64;
inline constexpr Nanos kSimulatedSegment = 2 * kMinute;

// The benchmark syncs once, at the end.
struct UnsyncedDisk final : Disk {
  Status Sync(const WritableFile&) override { return {}; }
  Status SyncDirectory(const std::string&) override { return {}; }
};

// One segment, from the real encoder.
Segment SimulateSegment(const std::function<void(SegmentWriter&)>& add_more = {});

// Records until the buffer has evicted a quarter of what it holds. Returns the number of samples.
uint64_t Overfill(RollingBuffer& buffer);

// Repeats a segment through the real writer, as an earlier boot that ends at `wall_end`.
void WriteHistory(const std::string& state_dir, const Segment& model, Nanos length, Nanos wall_end);

// Gives the programs of that history their symbols, which are the same for all.
TablePtr NameFunctions(const std::string& state_dir);

}  // namespace profd::test
