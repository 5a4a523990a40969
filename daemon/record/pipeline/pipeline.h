#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "daemon/record/pipeline/attributor.h"
#include "daemon/record/pipeline/container_namer.h"
#include "daemon/record/pipeline/host_reader.h"
#include "daemon/record/pipeline/sampling_control.h"
#include "daemon/record/pipeline/wait_sampler.h"
#include "daemon/record/pipeline/waiter.h"
#include "daemon/record/rings/clock_watch.h"
#include "daemon/record/rings/uevent_watch.h"

namespace profd {

// All that a pipeline takes from the host that it records. The clock and the rings must outlive it.
struct Machine {
  SystemRoots roots;
  Clock& clock;
  RingSource& rings;
  // `cgroup_mount` is empty if samples carry no cgroup.
  std::function<std::unique_ptr<HostReader>(const std::string& cgroup_mount, HostState& state)>
      make_reader;
  Result<std::shared_ptr<RuntimeProbe>> probe = RuntimeTracker::Setup().probe;
};

// Everything from the rings to the buffer. One thread moves it along: it sleeps until next_step(),
// or until an alarm, and then calls Step.
class Pipeline {
 public:
  // Returns once /proc is merged and samples are being kept.
  static Result<std::unique_ptr<Pipeline>> Start(const Config& config, const Machine& machine,
                                                 Inspector& inspector,
                                                 std::shared_ptr<CpuBudget> budget,
                                                 Recorder::Hooks hooks);

  Nanos next_step() const;
  // False while it has yet to act on the last one.
  bool wants_uevents() const { return !heard_uevent_; }

  // Makes a pass over the waiting threads if one is due, and drains the rings. After an alarm, and
  // whenever one is due, it does the rest of a round too, and returns what Round does. At a high
  // frequency the rings fill sooner than a round is needed.
  std::optional<Nanos> Step(Alarms alarms = {});

  // Looks for changes to the host, drains the rings, stores the pending samples that are ready, and
  // seals what is due. Returns the time before which every sample is in the buffer.
  Nanos Round();

  Status Reconfigure(const Config& config);

  void AddWorkloads(const WorkloadReading& reading) { attributor_->OnWorkloads(reading); }

  // CPU time that this thread has spent for a client, which the cost limit does not count.
  void Excuse(Nanos cpu_time) { regulated_cpu_ += cpu_time; }

  // Closes the events and seals what is left.
  void Finish();

  RecorderStatus Report() const;
  RollingBuffer& buffer() { return buffer_; }
  WatchList& watches() { return attributor_->watches(); }
  WaitSampler& waits() { return *waits_; }
  const HostState& state() const { return attributor_->state(); }

 private:
  Pipeline(const Config& config, const Machine& machine, Inspector& inspector,
           std::shared_ptr<CpuBudget> budget, const Recorder::Hooks& hooks);
  Status Open(const Config& config, const Machine& machine, Recorder::Hooks hooks);
  Nanos DrainInterval() const;
  bool AwaitsReader() const;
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

  Clock& clock_;
  Inspector& inspector_;
  const std::shared_ptr<CpuBudget> budget_;
  HostInfo host_;
  UeventCounter uevents_;
  RollingBuffer buffer_;
  ContainerNamer containers_;
  std::unique_ptr<Attributor> attributor_;
  std::unique_ptr<HostReader> reader_;
  std::unique_ptr<Collector> collector_;
  std::unique_ptr<SamplingControl> sampling_;
  std::unique_ptr<WaitSampler> waits_;

  Nanos started_ = 0;
  ClockOffsets clocks_;
  bool heard_uevent_ = false;
  bool resumed_ = false;
  bool clock_was_set_ = false;
  Nanos looked_around_ = 0;
  Nanos calm_from_ = 0;
  Nanos step_began_ = 0;
  Nanos round_began_ = 0;
  Nanos drained_ = 0;
  Nanos regulated_ = 0;
  Nanos regulated_cpu_ = 0;
  Nanos regulated_history_ = 0;
};

}  // namespace profd
