// Sums up what the history deletes, and why. A full history deletes a segment every two minutes,
// which must not fill the log.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/keep/history/catalog.h"

namespace profd {

class DeletionReport {
 public:
  void Add(const SegmentInfo& info, const std::string& reason);

  // A line for each reason that has news: at once for a new reason, and then once an hour.
  std::vector<std::string> TakeDue(Nanos now);
  std::vector<std::string> TakeAll();

 private:
  struct Tally {
    uint64_t segments = 0;
    uint64_t bytes = 0;
    Nanos wall_begin = 0;
    Nanos wall_end = 0;
    Nanos due = -kNever;
  };

  static std::string LineOf(const std::string& reason, const Tally& tally);

  std::map<std::string, Tally> tallies_;  // By reason.
};

}  // namespace profd
