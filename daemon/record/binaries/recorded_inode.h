// What the kernel's records call a file. On overlayfs that may differ from what stat says: until
// Linux 6.18 (and 6.12.55), they give the file in the layer beneath, and nothing else reveals it.
#pragma once

#include <cstdint>

#include "lib/base/result.h"

namespace profd {

struct RecordedInode {
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;
};

// Maps the file, without touching it, and reads the record of that. `fd` is open for reading.
Result<RecordedInode> RecordedInodeOf(int fd);

}  // namespace profd
