#pragma once

#include <optional>

#include "daemon/record/pipeline/cost_limiter.h"
#include "daemon/record/rings/collector.h"
#include "lib/recording/segment.h"

namespace profd {

// Opens the events that the settings ask for, and reopens them as the cost limit and the kernel's
// maximum rate demand.
class SamplingControl {
 public:
  // New events, opened and not yet in use.
  struct Change {
    Config config;
    RingSizes sizes;
    SamplingEffort effort;
    std::unique_ptr<EventSet> tracking;
    std::unique_ptr<EventSet> text_pokes;
    std::unique_ptr<EventSet> samples;
  };

  // `python_program` is the BPF program for Python's frames, or -1.
  SamplingControl(SystemRoots roots, KernelFeatures features, Collector& collector,
                  RecordSink& sink, int python_program);

  Result<Change> Prepare(const Config& config);
  bool Differs(const Config& config) const;

  // In two steps, since tracking starts before /proc is read and sampling after. The second
  // returns the time from which samples are of the new events.
  void ApplyTracking(Change& change);
  Nanos ApplySampling(Change change);

  // Call about once a second, with the RecordingLoad since. Returns
  // a time as ApplySampling does, if it has reopened the events.
  std::optional<Nanos> Regulate(double cpu_percent);

  // Declares any reduced effort up to this time.
  void Declare(Nanos until);

  std::vector<EventInfo> events() const;
  SamplingEffort effort() const { return effort_; }
  StackMode stacks() const;
  const SamplingConfig& config() const { return config_.sampling; }
  const KernelFeatures& features() const { return features_; }
  std::vector<std::string> Warnings() const;

 private:
  SamplingEffort Capped(SamplingEffort effort) const;
  Result<std::unique_ptr<EventSet>> PrepareSamples(const SamplingConfig& config,
                                                   SamplingEffort effort, size_t ring_bytes);

  SystemRoots roots_;
  KernelFeatures features_;
  Collector& collector_;
  RecordSink& sink_;
  int python_program_;
  Config config_;
  RingSizes sizes_;
  SamplingEffort effort_;
  CostLimiter limiter_{{}, 0};
  std::vector<int> planned_cpus_;
  Nanos declared_ = 0;
};

}  // namespace profd
