#pragma once

#include <vector>

#include "lib/recording/dictionary.h"
#include "lib/recording/segment.h"

namespace profd {

// Decodes a segment, which may be damaged or hostile.
class SegmentReader {
 public:
  // Reads the dictionary as far as the blocks that begin before `until` need it.
  static Result<SegmentReader> Open(Segment segment, Nanos until = kNever, bool with_waits = false);

  // The dictionary without its frames and stacks, which are most of the work.
  static Result<Dictionary> ReadEntries(const Segment& segment);

  const Segment& segment() const { return segment_; }  // Without the later blocks.
  const Dictionary& dictionary() const { return dictionary_; }
  size_t bytes() const { return bytes_; }  // Roughly what this takes in memory.

  // Replaces `samples` with those of one of the segment's blocks, in time order.
  Status ReadSamples(const Block& block, std::vector<Sample>& samples) const;
  Result<std::vector<ExecCount>> ReadExecs(const Block& block) const;

 private:
  Segment segment_;
  Dictionary dictionary_;
  std::vector<uint32_t> stack_nodes_;
  size_t bytes_ = 0;
};

}  // namespace profd
