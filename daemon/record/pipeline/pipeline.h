#pragma once

#include <memory>

#include "daemon/record/pipeline/attributor.h"
#include "daemon/record/pipeline/sampling_control.h"
#include "daemon/record/pipeline/surveyor.h"
#include "daemon/record/rings/clock_watch.h"
#include "daemon/record/rings/uevent_watch.h"

namespace profd {

// Everything from the rings to the buffer, moved along one round at a time by one thread.
class Pipeline {
 public:
  // Returns once /proc is merged and samples are being kept. `wake_fd` ends a Wait when readable.
  static Result<std::unique_ptr<Pipeline>> Start(const Config& config, Inspector& inspector,
                                                 std::shared_ptr<CpuBudget> budget,
                                                 Recorder::Hooks hooks, int wake_fd);
  ~Pipeline();

  // Sleeps until a round is due, and for at most `limit`.
  void Wait(Nanos limit);

  // Returns the time before which every sample is in the buffer.
  Nanos Round();

  Status Reconfigure(const Config& config);

  // CPU time that this thread has spent for a client, which the cost limit does not count.
  void Excuse(Nanos cpu_time) { regulated_cpu_ += cpu_time; }

  // Closes the events and seals what is left.
  void Finish();

  RecorderStatus Report() const;
  RollingBuffer& buffer() { return buffer_; }
  WatchList& watches() { return attributor_->watches(); }

 private:
  Pipeline(const Config& config, Inspector& inspector, std::shared_ptr<CpuBudget> budget,
           const Recorder::Hooks& hooks);
  Status Open(const Config& config, Recorder::Hooks hooks, int wake_fd);
  void LookAround(Nanos now);
  void FollowClocks();
  void FollowHostname();
  Nanos Drain();
  size_t OnlineCpuCount() const;
  double CpuLimit() const;
  void Regulate(Nanos now);
  void CatchUp(Nanos give_up_after);
  void FollowEvents(Nanos since);
  void StartSegment(Nanos begin);

  SystemRoots roots_;
  Inspector& inspector_;
  const std::shared_ptr<CpuBudget> budget_;
  HostInfo host_;
  UniqueFd epoll_;
  UeventWatch uevents_;
  ClockStepAlarm clock_alarm_;
  RollingBuffer buffer_;
  std::unique_ptr<Attributor> attributor_;
  std::unique_ptr<Surveyor> surveyor_;
  std::unique_ptr<Collector> collector_;
  std::unique_ptr<SamplingControl> sampling_;

  Nanos started_ = 0;
  ClockOffsets clocks_;
  bool heard_uevent_ = false;
  bool resumed_ = false;
  bool clock_was_set_ = false;
  Nanos looked_around_ = 0;
  Nanos calm_from_ = 0;
  Nanos round_began_ = 0;
  Nanos drained_ = 0;
  Nanos regulated_ = 0;
  Nanos regulated_cpu_ = 0;
  Nanos regulated_history_ = 0;
};

}  // namespace profd
