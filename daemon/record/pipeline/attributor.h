#pragma once

#include "daemon/record/buffer/rolling_buffer.h"
#include "daemon/record/pipeline/absent_pages.h"
#include "daemon/record/pipeline/host_state.h"
#include "daemon/record/pipeline/pending_samples.h"
#include "daemon/record/pipeline/recorder.h"
#include "daemon/record/pipeline/stack_builder.h"
#include "daemon/record/pipeline/user_shares.h"
#include "daemon/record/pipeline/wait_tracker.h"
#include "daemon/record/pipeline/watch_list.h"
#include "daemon/record/pipeline/work_clock.h"
#include "daemon/record/process/exec_counter.h"

namespace profd {

// Follows the ordered records, and gives each sample the thread, stack and cgroup of its moment.
class Attributor final : public RecordSink {
 public:
  struct Setup {
    SystemRoots roots;
    std::string kernel_build_id;
    Recorder::Hooks hooks;
    RuntimeTracker::Setup runtimes;
  };

  Attributor(Setup setup, Inspector& inspector, RollingBuffer& buffer);
  void Configure(const SamplingConfig& config);

  void OnSample(const RawSample& sample) override;
  void OnTracking(const TrackingRecord& record) override;
  void OnHole(const Hole& hole) override;
  void OnBlind(Nanos until) override;

  // Leaves out the processes that the model does not know.
  void OnWorkloads(const WorkloadReading& reading);

  // Call after each drain. Stores the pending samples that are ready or out of time, and returns
  // the time before which none is pending.
  Nanos Settle(Nanos drained, bool give_up = false);

  PendingSamples& pending() { return pending_; }
  HostState& state() { return state_; }
  WatchList& watches() { return watches_; }
  UserShares& shares() { return shares_; }
  WorkClock& work() { return work_; }
  WaitTracker& waits() { return waits_; }

  // Fills in the counters and the recent holes.
  void Report(RecorderStatus& status) const;

 private:
  // `wait` is null for a CPU sample.
  void Attribute(const RawSample& sample, std::shared_ptr<LiveWait> wait);
  bool MayDelay(const LiveWait& wait, const Process& process) const;
  bool CanTrust(const RawSample& sample, const Process& process) const;
  StackBuilder::Stack Build(const RawSample& sample, const Thread& thread,
                            const AddressSpace& space, const KernelMaps& kernel,
                            const SampleRuntimes& runtimes);
  void RequestJava(PendingSample& pending, const JavaSample& java);
  void CutAtDoubt(const AddressSpace& space, const Process& process, StackBuilder::Stack& stack);
  void CutAtLaterMapping(const PendingSample& pending, StackBuilder::Stack& stack);
  uint32_t UserOf(Process& process, int32_t tid, Nanos time);
  bool MayList(Process& parent, Nanos time);
  void ChargeUsers(Nanos now);
  const std::shared_ptr<const Cgroup>* CgroupOf(const RawSample& sample, const Thread& thread);
  bool StorePending(PendingSample& pending, bool last_chance);
  void Store(const RawSample& sample, const Thread& thread, const Cgroup& cgroup,
             const StackBuilder::Stack& stack, const SampleRuntimes& runtimes);
  void StoreWait(const std::shared_ptr<LiveWait>& wait, std::shared_ptr<const Thread> thread,
                 std::shared_ptr<const Cgroup> cgroup, const StackBuilder::Stack& stack,
                 const SampleRuntimes& runtimes, Nanos time);
  void FollowUp(const Thread& thread, const StackBuilder::Stack& stack,
                const SampleRuntimes& runtimes, Nanos time);
  void ReportJit(Process& process, int32_t tid, bool ended);

  const std::string proc_;
  Recorder::Hooks hooks_;
  Inspector& inspector_;
  RollingBuffer& buffer_;
  WatchList watches_;
  HostState state_;
  AbsentPages absent_pages_;
  RuntimeTracker runtimes_;
  StackBuilder stacks_;
  PendingSamples pending_;
  ExecCounter execs_{state_.processes,
                     [this](Process& parent, Nanos time) { return MayList(parent, time); },
                     [this](const LiveExecs& execs) { buffer_.Add(execs); }};
  WaitTracker waits_{state_.processes, buffer_, std::bind_front(&Attributor::Attribute, this)};
  UserShares shares_;
  size_t frames_uncharged_ = 0;
  WorkClock work_;
  bool include_idle_ = false;
  const std::shared_ptr<const Cgroup> root_cgroup_ = CgroupForPath("/");
  const std::shared_ptr<const Cgroup> unknown_cgroup_ = std::make_shared<Cgroup>();
  RecorderStatus totals_;
};

}  // namespace profd
