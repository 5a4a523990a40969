#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "lib/base/clock.h"

namespace profd {

// Gives each user one reading in `time_per_reading`, after a burst of which half is kept for the
// readings that are needed.
class ReadingQuota {
 public:
  ReadingQuota(Nanos time_per_reading, int burst)
      : time_per_reading_(time_per_reading), burst_(burst) {}

  bool Admit(uint32_t account, bool needed, Nanos now) {
    Nanos& repaid = repaid_at_[account];
    repaid = std::max(repaid, now);
    if (repaid - now >= time_per_reading_ * (needed ? burst_ : burst_ / 2)) return false;
    repaid += time_per_reading_;
    return true;
  }

  void ForgetRepaid(Nanos now) {
    std::erase_if(repaid_at_, [&](const auto& entry) { return entry.second <= now; });
  }

 private:
  Nanos time_per_reading_;
  int burst_;
  std::map<uint32_t, Nanos> repaid_at_;  // When each account will have its whole burst again.
};

}  // namespace profd
