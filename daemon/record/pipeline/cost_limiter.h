#pragma once

#include "daemon/record/rings/event_plan.h"

namespace profd {

// What to tell a CostLimiter, when recording samples takes `used` CPUs of the host's `cpus`. It
// passes `limit_percent` at their share of the limit, or before the one thread that does it is
// full.
double RecordingLoad(double used, size_t cpus, double limit_percent);

// Holds the cost of samples under a limit: first by examining less stack, then by
// sampling less often. It recovers in the opposite order.
class CostLimiter {
 public:
  // A limit of 0 is none.
  CostLimiter(SamplingEffort full, double limit_percent)
      : full_(full), effort_(full), limit_(limit_percent) {}

  // Takes the share of all CPUs that was used in the last second or so.
  void Observe(double percent);

  SamplingEffort full() const { return full_; }
  SamplingEffort effort() const { return effort_; }

 private:
  void Degrade(double percent);
  void Recover(double percent);

  SamplingEffort full_;
  SamplingEffort effort_;
  double limit_;
  int seconds_over_ = 0;
  int seconds_under_ = 0;
  double highest_under_ = 0;
  int seconds_since_recovery_ = 0;
  int patience_ = 0;  // Grows while recovering only leads to degrading again.
};

}  // namespace profd
