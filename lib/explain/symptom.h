#pragma once

#include <vector>

#include "lib/explain/span.h"
#include "lib/recording/segment_summary.h"

namespace profd::explain {

inline constexpr Nanos kNewcomerAge = 3 * kSecond;

// A change in one series of the summaries. Only the samples tell whether it is one, and its cause.
struct Symptom {
  SeriesKey key;
  std::vector<int32_t> pids;  // As in the summaries.
  Span span;
  Span baseline;
  Nanos step = kSummaryStep;  // Of the series in which it was found.
  double usual = 0;           // These two are rates a second, or MiB.
  double level = 0;
  bool ongoing = false;
  bool standing = false;    // It is a long wait that was there all the time.
  bool newcomer = false;    // Its program began with it.
  Nanos program_began = 0;  // Or the search did.
  uint32_t occurrences = 1;
  bool routine = false;  // The like has happened all along.
  Container container;   // That of the key's cgroup.

  bool dips() const { return level < usual; }

  // Whether it is a wait that no healthy program is in for long.
  bool IsTrouble() const {
    return (key.signal == Signal::kWait || key.signal == Signal::kLongWait) &&
           key.reason != WaitReason::kCpu;
  }

  // How much it would matter to a person, if it is what it seems. A core for a second is 1.
  double Weight() const;
};

}  // namespace profd::explain
