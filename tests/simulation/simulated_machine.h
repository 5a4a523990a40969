#pragma once

#include <functional>
#include <map>
#include <optional>

#include "daemon/record/pipeline/pipeline.h"
#include "simulation/memory_ring.h"
#include "support/paths.h"

namespace profd::test {

// A host for the real Pipeline: rings in plain memory, and a /proc and /sys of its own.
class SimulatedMachine final : private RingSource {
 public:
  static constexpr char kBootId[] = "boot-a";

  SimulatedMachine(Clock& clock, int cpus);

  // Both this and the clock must outlive the pipeline.
  Result<std::unique_ptr<Pipeline>> Start(const Config& config, Inspector& inspector,
                                          Recorder::Hooks hooks = {});

  // Writes a record as the kernel would, so it is dropped if no such event is enabled there.
  // Another thread may call this, as long as the pipeline opens and closes no events.
  void Write(StreamRole role, int cpu, std::string_view record);

  // With the uevent that announces it.
  void SetOnlineCpus(int count);

  // Makes the pid root's, so that no share limits it.
  void GiveToRoot(int32_t pid);

  // What a survey finds. Scans of single processes go unanswered.
  std::function<std::vector<ScannedProcess>()> processes = [] {
    return std::vector<ScannedProcess>();
  };
  std::function<std::vector<Cgroup>()> cgroups = [] { return std::vector<Cgroup>(); };
  Nanos survey_duration = 0;
  std::optional<Error> refusal;  // If set, no ring can be opened.

 private:
  class SimulatedRing;
  class Reader;

  Result<KernelFeatures> Probe() override;
  Result<std::unique_ptr<CpuRing>> Open(const RingPlan& plan, int cpu) override;

  Clock& clock_;
  TempDir root_;
  int uevents_ = 0;
  std::multimap<std::pair<StreamRole, int>, MemoryRing*> enabled_;
};

// Does what the recording thread does while nothing wakes it. Returns the number of rounds.
int RunUntil(Nanos end, Pipeline& pipeline, Clock& clock);

}  // namespace profd::test
