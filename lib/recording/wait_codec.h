// A block's waits, to and from bytes. It holds only what changed from one pass to the next, so a
// thread costs nothing while it stays in one wait. docs/formats.md describes the encoding.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <span>

#include "lib/base/result.h"
#include "lib/recording/dictionary.h"
#include "lib/recording/segment.h"
#include "lib/recording/wait.h"

namespace profd {

// From the first pass at or after `time`, the thread is in this wait, or in none.
struct WaitChange {
  Nanos time = 0;
  int32_t tid = 0;
  std::optional<Wait> wait;  // Its stack is the dictionary writer's number.
};

// Collects a segment's passes and changes, which may come in any order until they are sealed.
class WaitWriter {
 public:
  // The open block gets the worst of these, and the next starts with the latest.
  void Add(const WaitSampling& sampling);
  // For a copy of another block.
  void Set(const std::optional<WaitSampling>& sampling) { latest_ = worst_ = sampling; }
  void AddPass(Nanos time) { passes_.push_back(time); }  // In order.
  void Add(const WaitChange& change) { changes_.push_back(change); }

  // The part for a block. Empty if nothing is known of waits.
  std::string Encode(Nanos block_begin, Nanos until);
  void DropBefore(Nanos until);

  size_t bytes() const { return changes_.capacity() * sizeof(WaitChange); }

 private:
  std::optional<WaitSampling> latest_;
  std::optional<WaitSampling> worst_;  // Of the open block.
  std::vector<Nanos> passes_;
  std::vector<WaitChange> changes_;
};

// What can be read of a block's waits without its dictionary.
struct WaitOutline {
  WaitSampling sampling;
  std::vector<Nanos> passes;
};

// Empty if the block has no such part.
Result<std::optional<WaitOutline>> DecodeWaitOutline(const Block& block);

// For a reader's limits.
uint64_t UnpackedWaitBytes(const Block& block);

// `stack_nodes` turns the numbers of stacks into nodes.
Result<WaitTable> DecodeWaits(const Segment& segment, const Dictionary& dictionary,
                              std::span<const uint32_t> stack_nodes);

}  // namespace profd
