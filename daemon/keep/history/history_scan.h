// Finds out what a history directory holds, and changes nothing in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/keep/history/catalog.h"

namespace profd {

inline constexpr std::string_view kCatalogName = "catalog.db";

struct HistoryScan {
  std::vector<SegmentInfo> segments;     // By sequence.
  std::vector<SegmentInfo> uncataloged;  // Those of them that had to be read.
  std::vector<SegmentInfo> useless;      // Files of which not even the time is known.
  uint64_t next_sequence = 1;
  std::string catalog_problem;  // Why the catalog has to be rebuilt; empty if it does not.
};

// Reads only the files that the catalog lacks. Fails with NewerFormat if any of that has one,
// and for lack of descriptors or memory.
Result<HistoryScan> ScanHistory(const std::string& directory);

}  // namespace profd
