#pragma once

#include <cstdint>

#include "lib/base/clock.h"

namespace profd {

struct BufferUsage {
  uint64_t samples = 0;
  uint64_t bytes = 0;        // All that the samples need to be read back.
  uint64_t index_bytes = 0;  // The encoder's tables. Both count toward buffer.memory.
  uint64_t segments = 0;
  Nanos oldest = 0;
  Nanos newest = 0;
};

}  // namespace profd
