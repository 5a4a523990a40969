// All that is stored about a capture besides its segments and symbols.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/keep/captures/capture.h"
#include "lib/recording/framing.h"

namespace profd {

inline constexpr FileFormat kCaptureFormat = {"PROFDCAP", 2};
inline constexpr FileFormat kFirstCaptureFormat = {kCaptureFormat.magic, 1};  // Only read.

struct KeptSegment {
  Nanos begin = 0;
  Nanos end = 0;
  Nanos readable_end = 0;  // Before `end` if the original was damaged; `begin` if there is no file.
  Nanos wall_offset = 0;
  Nanos run_started = 0;
  uint64_t bytes = 0;
};

struct CaptureRecord {
  Capture capture;
  std::vector<KeptSegment> segments;  // In order.
};

std::string EncodeCapture(const CaptureRecord& record);

// Fails with NewerFormat or kDataLoss.
Result<CaptureRecord> DecodeCapture(std::string_view bytes);

}  // namespace profd
