// A segment as a file: the header's frame, then one frame a block. Any prefix is valid.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "lib/recording/framing.h"
#include "lib/recording/segment.h"

namespace profd {

inline constexpr FileFormat kSegmentFormat = {"PROFDSEG", 2};

// The bytes that add the blocks from `first_block` on; for 0, the whole file.
std::string EncodeSegment(const Segment& segment, size_t first_block = 0);

struct SegmentFile {
  Segment segment;  // The readable prefix, of at least one block.
  uint64_t bytes = 0;
  bool whole = true;  // Whether that prefix is all that the file has.
};

// Fails with kDataLoss if no block is readable.
Result<SegmentFile> DecodeSegment(std::string_view bytes);

// The same for at most `limit` bytes of a file, which hides what was appended later.
Result<SegmentFile> ReadSegmentFile(const std::string& path,
                                    uint64_t limit = std::numeric_limits<uint64_t>::max());

}  // namespace profd
