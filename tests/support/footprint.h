#pragma once

#include <string>

#include "daemon/keep/history/disk.h"

namespace profd::test {

// The footprints of the files below `path`, or 0 if they cannot be listed.
inline uint64_t TreeFootprint(const std::string& path) {
  return FootprintOf(FilesIn(path).value_or({}));
}

}  // namespace profd::test
