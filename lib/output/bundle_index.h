// The files in a bundle's recording/ folder, and their limits. See docs/formats.md#bundles.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/units.h"
#include "lib/recording/framing.h"
#include "lib/recording/labels.h"
#include "lib/recording/window.h"

namespace profd {

// The manifest has the same version.
inline constexpr FileFormat kBundleFormat = {"PROFDBUN", 2};

inline constexpr std::string_view kRecordingFolder = "recording";
inline constexpr std::string_view kIndexFile = "index";     // It is written last.
inline constexpr std::string_view kSegmentEnding = ".seg";  // After its place in the index.
inline constexpr std::string_view kTableEnding = ".sym";    // After its key.

struct BundleIndex {
  struct Table {
    bool has_file = false;
    bool lost = false;  // As in FoundTable.
    Nanos checked = 0;
  };

  Window window;  // Its segments cannot be loaded.
  // Where each segment's file ends. One that was damaged on the host ends early, or has none and 0.
  std::vector<Nanos> file_ends;
  std::map<std::string, Table> tables;  // By key.
  Filter filter;
  Labels labels;
  std::string capture_id;
  std::string note;
};

std::string EncodeBundleIndex(const BundleIndex& index);
Result<BundleIndex> DecodeBundleIndex(std::string_view bytes);

// Bounds the memory and the time that reading a recording can take.
class RecordingLimits {
 public:
  // Before the file is read.
  Status AdmitFile(std::string_view name, uint64_t bytes);
  // Before its blocks are unpacked.
  Status AdmitSegment(const Segment& segment);

 private:
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
  uint64_t unpacked_bytes_ = 0;
  uint64_t holes_ = 0;
};

// "SUBJECT is more than LIMIT", as a bundle's reader reports it.
Error TooLarge(std::string_view subject, std::string_view limit);

}  // namespace profd
