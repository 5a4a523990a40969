#include "simulation/simulated_machine.h"

#include <fmt/core.h>

namespace profd::test {

class SimulatedMachine::SimulatedRing final : public CpuRing {
 public:
  SimulatedRing(SimulatedMachine& machine, size_t bytes, const RecordStream::Options& options)
      : machine_(machine),
        place_(options.role, options.cpu),
        bytes_(bytes),
        ring_(bytes, options) {}
  ~SimulatedRing() override { SimulatedRing::SetEnabled(false); }

  void SetEnabled(bool enabled) override {
    std::erase_if(machine_.enabled_, [this](const auto& entry) { return entry.second == &ring_; });
    if (enabled) machine_.enabled_.emplace(place_, &ring_);
  }
  // It stands still only on a CPU that has gone offline, and none does.
  uint64_t TimeEnabled() const override { return ++time_enabled_; }
  RecordStream& stream() override { return *ring_.stream(); }
  size_t bytes() const override { return bytes_; }

 private:
  SimulatedMachine& machine_;
  const std::pair<StreamRole, int> place_;
  const size_t bytes_;
  MemoryRing ring_;
  mutable uint64_t time_enabled_ = 0;
};

// Stands in for the Surveyor, whose threads go by the real clock.
class SimulatedMachine::Reader final : public HostReader {
 public:
  Reader(const SimulatedMachine& machine, HostState& state) : machine_(machine), state_(state) {}

  void Advance(Nanos drained) override {
    state_.processes.TakeWantedScans();
    if (state_.cgroups.wants_listing()) state_.cgroups.Merge(drained, machine_.cgroups());
    if (!began_ && behind()) {
      began_ = drained;
      ++surveys_;
    }
    if (!began_ || drained < *began_ + machine_.survey_duration) return;
    for (const ScannedProcess& scan : machine_.processes()) state_.processes.Merge(scan);
    surveyed_ = *std::exchange(began_, std::nullopt);
  }

  bool behind() const override { return state_.processes.blind_until() > surveyed_; }
  bool surveying() const override { return began_.has_value(); }
  uint64_t surveys() const override { return surveys_; }
  const std::set<int32_t>& denied() const override { return denied_; }

 private:
  const SimulatedMachine& machine_;
  HostState& state_;
  std::optional<Nanos> began_;
  Nanos surveyed_ = 0;
  uint64_t surveys_ = 0;
  std::set<int32_t> denied_;
};

SimulatedMachine::SimulatedMachine(Clock& clock, int cpus) : clock_(clock) {
  root_.Write("proc/sys/kernel/random/boot_id", kBootId);
  root_.Write("sys/fs/cgroup/cgroup.controllers", "");
  root_.Write("sys/devices/system/cpu/possible", "0-255");
  SetOnlineCpus(cpus);
}

Result<std::unique_ptr<Pipeline>> SimulatedMachine::Start(const Config& config,
                                                          Inspector& inspector,
                                                          Recorder::Hooks hooks) {
  const auto make_reader = [this](const std::string&, HostState& state) {
    return std::make_unique<Reader>(*this, state);
  };
  return Pipeline::Start(config, {{root_ / "proc", root_ / "sys"}, clock_, *this, make_reader},
                         inspector, std::make_shared<CpuBudget>(), std::move(hooks));
}

void SimulatedMachine::Write(StreamRole role, int cpu, std::string_view record) {
  for (auto [ring, end] = enabled_.equal_range({role, cpu}); ring != end; ++ring) {
    ring->second->Write(record);
  }
}

void SimulatedMachine::SetOnlineCpus(int count) {
  root_.Write("sys/devices/system/cpu/online", fmt::format("0-{}", count - 1));
  root_.Write("sys/kernel/uevent_seqnum", std::to_string(++uevents_));
}

void SimulatedMachine::GiveToRoot(int32_t pid) {
  root_.Write(fmt::format("proc/{}/stat", pid), "");
}

Result<KernelFeatures> SimulatedMachine::Probe() {
  return KernelFeatures{.lost_count = true, .cgroup = true, .ksymbol = true};
}

Result<std::unique_ptr<CpuRing>> SimulatedMachine::Open(const RingPlan& plan, int cpu) {
  if (refusal) return *refusal;
  RecordStream::Options options{plan.role, cpu, plan.largest_record, plan.layout};
  for (size_t i = 0; i < plan.events.size(); ++i) {
    options.events.push_back({i, static_cast<uint16_t>(i)});
  }
  options.clock = [this] { return clock_.Now(); };
  return std::unique_ptr<CpuRing>(std::make_unique<SimulatedRing>(*this, plan.ring_bytes, options));
}

int RunUntil(Nanos end, Pipeline& pipeline, Clock& clock) {
  int rounds = 0;
  while (pipeline.next_step() <= end) {
    clock.Sleep(pipeline.next_step() - clock.Now());
    rounds += pipeline.Step().has_value();
  }
  clock.Sleep(end - clock.Now());
  return rounds;
}

}  // namespace profd::test
