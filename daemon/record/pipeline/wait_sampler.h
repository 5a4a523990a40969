#pragma once

#include "daemon/record/pipeline/pass_schedule.h"
#include "daemon/record/pipeline/recorder.h"
#include "daemon/record/pipeline/wait_tracker.h"
#include "daemon/record/rings/clock_watch.h"

namespace profd {

// Makes the passes over all threads, on the recording thread. So they are on time on an overloaded
// host too, and their records join the merge of the rings.
class WaitSampler {
 public:
  // `drain` gives every record of the rings so far to the attributor.
  WaitSampler(Clock& clock, WaitTracker& tracker, RollingBuffer& buffer,
              std::function<void()> drain);

  // Without a source, or with a frequency of 0, there are no passes.
  void Configure(const Config& config, size_t cpus);
  void SetSource(Result<std::unique_ptr<WaitSource>> source);

  Nanos next_pass() const { return source_ ? schedule_.next_pass() : kNever; }
  // Drains the rings too. Returns the CPU time that the waits took.
  Nanos Pass();

  // Notes in the recording how waits are being sampled, or why not.
  void Declare();

  bool overwhelmed() const { return source_ && schedule_.overwhelmed(); }
  WaitsStatus Report() const;
  StuckThreads stuck() const { return {tracker_.stuck().by_cgroup, why_absent_}; }

 private:
  void Stop(std::string why);
  void CatchUp();

  Clock& clock_;
  WaitTracker& tracker_;
  RollingBuffer& buffer_;
  const std::function<void()> drain_;

  WaitsConfig config_;
  WaitSource::Effort effort_;
  std::unique_ptr<WaitSource> source_;
  std::string why_absent_;
  PassSchedule schedule_;
  Nanos caught_up_ = 0;
  Nanos draining_ = 0;  // CPU time within the present pass.
  uint64_t passes_ = 0;
  Nanos cpu_time_ = 0;
};

}  // namespace profd
