#pragma once

#include <array>
#include <cstdint>

#include "lib/base/clock.h"

namespace profd {

// Divides the recording thread's time between samples and tracking, since a lower frequency saves
// only the first. It reads the clock only where one gives way to the other.
class WorkClock {
 public:
  enum Work : uint8_t { kNeither, kSamples, kTracking };

  explicit WorkClock(Nanos (*clock)() = MonotonicNow) : clock_(clock) {}

  void SwitchTo(Work work) {
    if (work == work_) return;
    const Nanos now = clock_();
    spent_[work_] += now - since_;
    since_ = now;
    work_ = work;
  }

  // Tracking's part of the two since the last call. Waking up and the like is in proportion to it.
  double TakeTrackingShare() {
    SwitchTo(kNeither);
    const double both = ToSeconds(spent_[kSamples] + spent_[kTracking]);
    const double share = both > 0 ? ToSeconds(spent_[kTracking]) / both : 0;
    spent_ = {};
    return share;
  }

 private:
  Nanos (*clock_)();
  Work work_ = kNeither;
  Nanos since_ = 0;
  std::array<Nanos, 3> spent_{};
};

}  // namespace profd
