#include "daemon/record/pipeline/attributor.h"

#include <algorithm>
#include <utility>

#include "daemon/record/pipeline/lasting_code.h"
#include "daemon/record/pipeline/later_scan.h"
#include "daemon/record/process/users.h"

namespace profd {
namespace {

constexpr Nanos kJitInterval = kSecond;
constexpr Nanos kCgroupLifetime = 500 * kMillisecond;
constexpr Nanos kRescanInterval = 10 * kSecond;
constexpr size_t kRecentHoles = 64;
// While loss goes on, a process is read again at most this often.
constexpr Nanos kRecentReading = kSecond;
constexpr Nanos kUserLifetime = 2 * kSecond;
// One round can hold more than a user's whole burst.
constexpr size_t kMostFramesUncharged = 8192;
constexpr size_t kMostPendingWaitBytes = 2 * kMiB;

// Whether a later look at a wait could find more of its runtime's frames, or its lock.
bool MayLackFrames(const Process& process, const SampleRuntimes& runtimes, bool in_evaluator,
                   Nanos time) {
  if (const PythonFrames* python = runtimes.python.get()) {
    if (python->has_unknown || (!python->whole && python->frames.size() < kMostPythonFrames))
      return true;
  } else if (in_evaluator && process.runtimes) {
    return true;
  }
  if (runtimes.java && (runtimes.java->stack.runs.empty() || runtimes.java->stack.has_unknown)) {
    return true;
  }
  return process.runtimes && process.runtimes->published_at > time;
}

}  // namespace

Attributor::Attributor(Setup setup, Inspector& inspector, RollingBuffer& buffer)
    : proc_(setup.roots.proc),
      hooks_(std::move(setup.hooks)),
      inspector_(inspector),
      buffer_(buffer),
      state_{ProcessModel({.on_exec = [this](Process& process) { watches_.OnExec(process); },
                           .on_end =
                               [this](Process& process) {
                                 buffer_.EndProcess(process);
                                 watches_.OnEnd(process);
                                 if (process.jit_reported != 0 && process.ended != kNever) {
                                   ReportJit(process, process.key.pid, true);
                                 }
                               },
                           .on_replaced =
                               [this](Process& process) {
                                 if (process.jit_reported != 0) {
                                   ReportJit(process, process.key.pid, true);
                                 }
                               }}),
             KernelWatch(setup.roots, setup.kernel_build_id, hooks_.on_kernel_symbols),
             IdleFilter()},
      absent_pages_(setup.runtimes.budget),
      runtimes_(std::move(setup.runtimes), state_.processes),
      stacks_(inspector, state_.processes, runtimes_),
      pending_(state_.processes, std::bind_front(&Attributor::StorePending, this)) {}

void Attributor::Configure(const SamplingConfig& config) {
  include_idle_ = config.include_idle;
  runtimes_.Configure(config);
  stacks_.KeepLeafOnly(config.stacks == StackMode::kNone);
}

void Attributor::OnSample(const RawSample& sample) {
  work_.SwitchTo(WorkClock::kSamples);
  if (sample.pid == 0 && !include_idle_ && state_.idle.InIdleLoop(sample.kernel_chain)) {
    ++totals_.idle_samples_total;
  } else {
    Attribute(sample, nullptr);
  }
}

void Attributor::Attribute(const RawSample& sample, std::shared_ptr<LiveWait> wait) {
  ProcessModel& model = state_.processes;
  const std::shared_ptr<const Thread>* thread =
      model.ThreadFor(sample.pid, sample.tid, sample.time);
  std::shared_ptr<const Thread> reaped;
  bool trusted = true;
  if (thread != nullptr) {
    trusted = CanTrust(sample, *(*thread)->process);
  } else if (sample.pid < 0 || sample.tid <= 0) {
    reaped = model.Reaped(sample.pid, sample.tid);
    thread = &reaped;
  } else {
    thread = &model.Discover(sample.pid, sample.tid, sample.time);
    trusted = false;
  }
  Process& process = *(*thread)->process;
  process.has_run |= wait == nullptr;
  if (sample.time >= process.review_due) model.Review(process, sample.time, proc_);
  const std::shared_ptr<const Cgroup>* cgroup = CgroupOf(sample, **thread);

  const bool in_doubt = !model.Trusts(process);
  SampleRuntimes runtimes{runtimes_.TakePython(sample)};
  StackBuilder::Stack stack;
  if (trusted) {
    stack = Build(sample, **thread, process.space, state_.kernel.maps(), runtimes);
    if (stack.in_unclaimed_kernel && state_.kernel.LookForModule(sample.time)) {
      stack = Build(sample, **thread, process.space, state_.kernel.maps(), runtimes);
    }
    if (in_doubt) CutAtDoubt(process.space, process, stack);
    // Code that was moved with mremap has no record.
    if (stack.outside_mappings && sample.time - process.scanned > kRescanInterval && !reaped) {
      model.WantScan(process, sample.time);
    }
    if (!stack.waits_for && !stack.java && cgroup != nullptr) {
      if (wait) return StoreWait(wait, *thread, *cgroup, stack, runtimes, sample.time);
      return Store(sample, **thread, **cgroup, stack, runtimes);
    }
  } else {
    model.WantScan(process, sample.time);
  }
  PendingSample pending(sample, *thread, state_.kernel.maps());
  if (cgroup != nullptr) pending.cgroup = *cgroup;
  pending.awaits_scan = !trusted;
  pending.in_doubt = in_doubt;
  pending.awaits_text = !in_doubt && ProcessModel::AwaitsText(process);
  if (pending.cgroup) pending.awaits_binary = stack.waits_for;
  pending.runtimes = std::move(runtimes);
  pending.wait = std::move(wait);
  // A JVM's waits have no other way to their frames, and its reader is quick.
  const bool has_room = stack.java && pending_.bytes() < pending_.most_bytes() / 2;
  if (pending.wait && !has_room && !MayDelay(*pending.wait, process))
    return pending_.GiveUp(pending);
  if (stack.java) RequestJava(pending, *stack.java);
  pending_.Add(std::move(pending));
}

void Attributor::RequestJava(PendingSample& pending, const JavaSample& java) {
  pending.runtimes.java = std::make_shared<JavaRequest>(JavaRequest{
      {java.time, java.start, {java.stack.base(), pending.sample.stack}}, pending.storage()});
  runtimes_.RequestJava(pending.thread->process, pending.runtimes.java);
}

// A wait that lasts is looked at again. So a crowd of them need not hold their stacks, nor the
// idle threads that profd finds at its start hold up its first answers.
bool Attributor::MayDelay(const LiveWait& wait, const Process& process) const {
  const bool found_idle = wait.kind.resting && process.origin == ProcessOrigin::kFound;
  return !found_idle && pending_.bytes() < kMostPendingWaitBytes;
}

// Whether the sample need not wait for a scan. During a loss, another scan would tell no more.
bool Attributor::CanTrust(const RawSample& sample, const Process& process) const {
  if (ProcessModel::AwaitsText(process)) return false;
  return state_.processes.Trusts(process) ||
         (sample.time < state_.processes.blind_until() &&
          process.scanned > sample.time - kRecentReading && process.known_since != 0 &&
          !process.remaps && RunsIn(sample, process.space));
}

StackBuilder::Stack Attributor::Build(const RawSample& sample, const Thread& thread,
                                      const AddressSpace& space, const KernelMaps& kernel,
                                      const SampleRuntimes& runtimes) {
  if (frames_uncharged_ > kMostFramesUncharged) ChargeUsers(sample.time);
  const Detail detail = shares_.DetailFor(UserOf(*thread.process, thread.tid, sample.time));
  if (detail == Detail::kWhole) return stacks_.Build(sample, thread, space, kernel, runtimes);
  StackBuilder::Stack stack = stacks_.Build(Reduced(sample, detail), thread, space, kernel, {});
  stack.reduced = true;
  stack.by_frame_pointer = false;
  return stack;
}

void Attributor::CutAtDoubt(const AddressSpace& space, const Process& process,
                            StackBuilder::Stack& stack) {
  for (size_t i = 0; i < stack.frames.size(); ++i) {
    const Mapping* mapping = stack.frames[i].mapping;
    if (mapping != nullptr && !IsLasting(*mapping, space, process.program_at)) {
      return stacks_.CutAt(i, stack);
    }
  }
}

// ResolveByScan has checked the leaf already.
void Attributor::CutAtLaterMapping(const PendingSample& pending, StackBuilder::Stack& stack) {
  for (size_t i = 1; i < stack.frames.size(); ++i) {
    if (CameLater(stack.frames[i].mapping, pending.sample, pending.scanned)) {
      return stacks_.CutAt(i, stack);
    }
  }
}

// A process that is gone before its first sample is read counts as its nearest living ancestor's.
uint32_t Attributor::UserOf(Process& process, int32_t tid, Nanos time) {
  const bool is_known = process.user_read != 0;
  if ((is_known && time - process.user_read < kUserLifetime) || process.key.pid <= 0 ||
      !shares_.configured()) {
    return process.user;
  }
  process.user_read = time;
  std::optional<uint32_t> user = AccountOf(process.key.pid, proc_);
  if (!user && is_known) return process.user;
  if (!user) {
    for (const int32_t ancestor : state_.processes.HandleFor(process, tid).ancestors) {
      if (!user) user = AccountOf(ancestor, proc_);
    }
  }
  return process.user = user.value_or(kUnknownUser);
}

// The execs of a user who is over their share are only counted.
bool Attributor::MayList(Process& parent, Nanos time) {
  const uint32_t user = UserOf(parent, parent.key.pid, time);
  const bool within_share = shares_.DetailFor(user) == Detail::kWhole;
  if (!within_share) shares_.NoteLoss(user, time);
  return within_share;
}

void Attributor::ChargeUsers(Nanos now) {
  frames_uncharged_ = 0;
  shares_.Charge(buffer_.TakeUsage(), now);
  for (const Hole& hole : shares_.TakeHoles()) OnHole(hole);
}

// Null if it is not known yet.
const std::shared_ptr<const Cgroup>* Attributor::CgroupOf(const RawSample& sample,
                                                          const Thread& thread) {
  if (sample.cgroup_id != 0) return &state_.cgroups.Find(sample.cgroup_id, sample.time);
  if (sample.pid == 0) return &root_cgroup_;
  Process& process = *thread.process;
  if (sample.tid > 0 && sample.time - process.cgroup_requested > kCgroupLifetime) {
    process.cgroup_requested = sample.time;
    state_.wanted_cgroups.push_back({process.key, thread.tid});
  }
  if (!process.cgroup_known && sample.tid > 0) return nullptr;
  return process.cgroup ? &process.cgroup : &unknown_cgroup_;
}

void Attributor::OnTracking(const TrackingRecord& record) {
  waits_.Deliver(record.time);
  work_.SwitchTo(WorkClock::kTracking);
  std::visit(
      [&]<typename Body>(const Body& body) {
        if constexpr (std::is_same_v<Body, CgroupRecord>) {
          state_.cgroups.Add(record.time, {body.id, std::string(body.path)});
        } else if constexpr (std::is_same_v<Body, KsymbolRecord>) {
          state_.kernel.Apply(record.time, body);
        } else if constexpr (std::is_same_v<Body, TextPoke>) {
          buffer_.Add(body);
        } else if (body.pid > 0 && body.tid > 0) {
          state_.processes.Apply(record.time, body);
          if constexpr (std::is_same_v<Body, CommRecord>) {
            if (body.exec) execs_.Count(record.time, body.pid);
          }
        }
      },
      record.body);
}

void Attributor::OnWorkloads(const WorkloadReading& reading) {
  ProcessModel& model = state_.processes;
  LiveWorkloads live{reading.time, reading.cgroups};
  for (const WorkloadReading::ResizedProcess& resized : reading.processes) {
    const auto* thread = model.ThreadFor(resized.pid, resized.pid, reading.time);
    if (thread == nullptr) continue;
    const std::shared_ptr<Process> process = (*thread)->process;
    if (process->born > reading.time) continue;  // The pid has been reused since.
    if (reading.time >= process->review_due) model.Review(*process, reading.time, proc_);
    const bool is_new = process->origin != ProcessOrigin::kFound && process->born > resized.since;
    live.processes.push_back({process, &resized.cgroup, is_new ? 0 : resized.from, resized.to});
  }
  if (!live.cgroups.empty() || !live.processes.empty()) buffer_.Add(live);
}

void Attributor::OnBlind(Nanos until) { state_.processes.Distrust(until); }

void Attributor::OnHole(const Hole& hole) {
  if (hole.cause == HoleCause::kLostSamples) totals_.lost_samples_total += hole.count;
  if (hole.cause == HoleCause::kLostTracking) totals_.lost_tracking_total += hole.count;
  if (hole.cause == HoleCause::kThrottled) totals_.throttles_total += hole.count;
  buffer_.Add(hole);
  std::vector<Hole>& recent = totals_.recent_holes;
  AppendHole(recent, hole, kHoleJoinGap);
  if (recent.size() > kRecentHoles) recent.erase(std::ranges::min_element(recent, {}, &Hole::end));
}

Nanos Attributor::Settle(Nanos drained, bool give_up) {
  const bool files_arrived = inspector_.Collect();
  work_.SwitchTo(WorkClock::kSamples);
  buffer_.CompleteDetails(drained);
  runtimes_.Collect(drained);
  Nanos settled = pending_.Settle(drained, files_arrived, give_up);
  runtimes_.Dispatch(drained);
  ChargeUsers(drained);
  work_.SwitchTo(WorkClock::kTracking);
  settled = std::min(settled, execs_.Settle(drained, give_up));
  state_.processes.Expire(drained);
  state_.kernel.Reached(drained);
  work_.SwitchTo(WorkClock::kNeither);
  return settled;
}

bool Attributor::StorePending(PendingSample& pending, bool last_chance) {
  const RawSample& sample = pending.sample;
  SampleRuntimes& runtimes = pending.runtimes;
  StackBuilder::Stack stack =
      Build(sample, *pending.thread, pending.space, pending.kernel, runtimes);
  if (stack.java && last_chance) {
    runtimes.java = std::make_shared<JavaRequest>();
    stack = Build(sample, *pending.thread, pending.space, pending.kernel, runtimes);
  }
  if (stack.java) RequestJava(pending, *stack.java);
  pending.awaits_binary = stack.waits_for;
  if ((stack.waits_for || stack.java) && !last_chance) return false;
  if (pending.lacks_text)
    shares_.NoteLoss(UserOf(*pending.thread->process, pending.thread->tid, sample.time),
                     sample.time);
  if (pending.in_doubt) CutAtDoubt(pending.space, *pending.thread->process, stack);
  if (pending.scanned != kNever) CutAtLaterMapping(pending, stack);
  if (pending.wait) {
    StoreWait(pending.wait, pending.thread, pending.cgroup, stack, runtimes, sample.time);
  } else {
    Store(sample, *pending.thread, *pending.cgroup, stack, runtimes);
  }
  return true;
}

void Attributor::Store(const RawSample& sample, const Thread& thread, const Cgroup& cgroup,
                       const StackBuilder::Stack& stack, const SampleRuntimes& runtimes) {
  if (!buffer_.Add(LiveSample{sample.time, sample.period, sample.cpu, sample.event, &thread,
                              &cgroup, stack.frames})) {
    OnHole({HoleCause::kLostSamples, sample.time, sample.time, sample.cpu, 1});
    return;
  }
  ++totals_.samples_total;
  if (stack.unwound) ++totals_.stack_ends_total[static_cast<size_t>(*stack.unwound)];
  totals_.frame_pointer_stacks_total += stack.by_frame_pointer;
  runtimes_.Count(*thread.process, runtimes, stack.in_evaluator);
  // Only for code that runs, since a sleeping process may stay in swap.
  const uint64_t absent =
      stack.absent == 0 && runtimes.python ? runtimes.python->absent : stack.absent;
  if (absent != 0 && state_.processes.Find(sample.pid) == thread.process.get()) {
    absent_pages_.BringIn(thread.tid, thread.process->user, absent, sample.time);
  }
  FollowUp(thread, stack, runtimes, sample.time);
}

void Attributor::StoreWait(const std::shared_ptr<LiveWait>& wait,
                           std::shared_ptr<const Thread> thread,
                           std::shared_ptr<const Cgroup> cgroup, const StackBuilder::Stack& stack,
                           const SampleRuntimes& runtimes, Nanos time) {
  runtimes_.Count(*thread->process, runtimes, false);
  FollowUp(*thread, stack, runtimes, time);
  // It may have started while the pass was under way.
  if (const Process& process = *thread->process; process.origin != ProcessOrigin::kFound) {
    wait->begin = std::max(wait->begin, std::min(process.key.started, time));
  }
  wait->may_improve = stack.waits_for || stack.deferred || stack.reduced ||
                      stack.outside_mappings || stack.unwound == StackEnd::kUnmapped ||
                      thread->name.empty() || cgroup->path.empty() ||
                      MayLackFrames(*thread->process, runtimes, stack.in_evaluator, time);
  wait->thread = std::move(thread);
  wait->cgroup = std::move(cgroup);
  waits_.Store(wait, stack.frames);
}

// Declares what a stored stack lacks, and has its JIT code named.
void Attributor::FollowUp(const Thread& thread, const StackBuilder::Stack& stack,
                          const SampleRuntimes& runtimes, Nanos time) {
  Process& process = *thread.process;
  frames_uncharged_ += stack.frames.size();
  if (stack.reduced) shares_.NoteReduced(process.user, time);
  if (process.text_deferred && stack.in_jit) {
    shares_.NoteLoss(process.user, time);
    if (time - process.scanned > kRescanInterval) state_.processes.WantScan(process, time);
  }
  if (stack.deferred || (runtimes.java && runtimes.java->deferred))
    shares_.NoteLoss(process.user, time);
  if (stack.in_jit && (process.jit_reported == 0 ||
                       (process.ended == kNever && time - process.jit_reported >= kJitInterval))) {
    process.jit_reported = time;
    ReportJit(process, thread.tid, process.ended != kNever);
  }
}

void Attributor::ReportJit(Process& process, int32_t tid, bool ended) {
  if (hooks_.on_jit) hooks_.on_jit(state_.processes.HandleFor(process, tid), ended);
}

void Attributor::Report(RecorderStatus& status) const {
  status.samples_total = totals_.samples_total;
  status.idle_samples_total = totals_.idle_samples_total;
  status.lost_samples_total = totals_.lost_samples_total;
  status.lost_tracking_total = totals_.lost_tracking_total;
  status.throttles_total = totals_.throttles_total;
  status.stack_ends_total = totals_.stack_ends_total;
  status.frame_pointer_stacks_total = totals_.frame_pointer_stacks_total;
  status.recent_holes = totals_.recent_holes;
  status.runtimes = runtimes_.Report();
  status.processes = state_.processes.processes();
  status.threads = state_.processes.threads();
}

}  // namespace profd
