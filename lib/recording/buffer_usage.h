#pragma once

#include <cstdint>
#include <map>

#include "base/clock.h"

namespace profd {

struct BufferUsage {
  uint64_t samples = 0;
  uint64_t bytes = 0;        // All that the samples need to be read back.
  uint64_t index_bytes = 0;  // The encoder's tables. Both count toward buffer.memory.
  uint64_t segments = 0;
  Nanos oldest = 0;
  Nanos newest = 0;
};

// What one user's samples have added to the recording.
struct UserUsage {
  uint64_t samples = 0;
  uint64_t frames = 0;
  double bytes = 0;  // An estimate, since a block is compressed as a whole.
};
using UsageByUser = std::map<uint32_t, UserUsage>;

}  // namespace profd
