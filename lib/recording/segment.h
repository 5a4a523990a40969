// The unit of recording. A segment needs nothing outside itself to be read: its dictionary names
// every thread, mapping and cgroup that its samples refer to. docs/formats.md has the encoding.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/recording/binary.h"

namespace profd {

struct EventInfo {
  std::string name;  // "cpu-clock"; on a hybrid CPU, one entry a core type: "cpu_core/cycles/".
  uint32_t type = 0;
  uint64_t config = 0;
  uint32_t frequency = 0;  // As configured. Lowering it raises the samples' periods instead.

  bool operator==(const EventInfo&) const = default;
};

struct HostInfo {
  std::string boot_id;
  std::string hostname;
  std::string kernel_release;
  std::string architecture;
  std::string cpu_model;
  uint64_t memory_bytes = 0;
  uint32_t cpus_available = 0;
  uint32_t cpus_online = 0;
  std::string kernel_build_id;  // Raw bytes; empty if unknown.
  uint64_t kernel_start = 0;    // The address of _text; 0 if the kernel hides it.
  uint64_t kernel_end = 0;

  bool operator==(const HostInfo&) const = default;
};

inline constexpr size_t kMostEvents = 64;

struct SegmentHeader {
  HostInfo host;
  std::vector<EventInfo> events;
  Nanos begin = 0;        // With the boot ID, this identifies the segment.
  Nanos wall_offset = 0;  // Wall time minus monotonic time. A clock step starts a new segment.
  Nanos run_started = 0;  // When the daemon that wrote it began to record.

  bool operator==(const SegmentHeader&) const = default;
};

// The tags of a block's further parts.
enum class PartTag : uint64_t { kExecs = 1, kWaits = 2, kSummary = 3, kWorkloadVitals = 4 };

struct BlockPart {
  PartTag tag{};
  std::string bytes;
};

// A few seconds of a segment, [begin, end). Immutable, and shared by reference.
struct Block {
  Nanos begin = 0;
  Nanos end = 0;
  uint32_t sample_count = 0;
  std::string dictionary;  // What it adds to the dictionary of the blocks before it.
  std::string samples;
  std::string notes;             // Holes, text pokes and vital signs.
  std::vector<BlockPart> parts;  // Those of unknown tags too, so that a copy keeps them.

  std::string_view Part(PartTag tag) const;  // Empty if it has none.
  size_t bytes() const;
};

// Blocks are in order, without gaps, from the segment's first. Any prefix is a valid segment.
struct Segment {
  std::shared_ptr<const SegmentHeader> header;
  std::vector<std::shared_ptr<const Block>> blocks;

  Nanos end() const { return blocks.empty() ? header->begin : blocks.back()->end; }
};

// Without framing, version or checksum, which are the store's business.
std::string SerializeHeader(const SegmentHeader& header);
Result<SegmentHeader> ParseHeader(std::string_view bytes);
std::string SerializeBlock(const Block& block);
Result<Block> ParseBlock(std::string_view bytes);

}  // namespace profd
