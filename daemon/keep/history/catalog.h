// The SQLite index of finished segment files. It saves reading them at start-up and holds nothing
// that they do not, so the answer to any damage is to rebuild it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/keep/history/disk.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

struct SegmentInfo {
  uint64_t sequence = 0;  // Rises with each file, across boots, whatever the clocks say.
  std::string boot_id;
  Nanos begin = 0;
  Nanos end = 0;
  Nanos wall_offset = 0;
  Nanos run_started = 0;
  uint64_t bytes = 0;

  // "SEQUENCE-BEGIN.seg"
  std::string FileName() const;
};

// Whether a catalog that failed this way may well be sound: someone else was using it, or
// descriptors or memory ran out.
bool IsPassing(const Error& error);

// Fails with NewerFormat, having changed nothing, if that is what it finds.
Result<std::vector<SegmentInfo>> ReadCatalog(const std::string& path);

// Adds rows, and drops those before `first_sequence`. Raises an older catalog's version with them.
Status UpdateCatalog(const std::string& path, const std::vector<SegmentInfo>& added,
                     uint64_t first_sequence);

Status RebuildCatalog(Disk& disk, const std::string& path, const std::vector<SegmentInfo>& all);

}  // namespace profd
