#include "daemon/record/pipeline/attributor.h"

#include <algorithm>
#include <map>
#include <utility>

#include "daemon/base/hot_code.h"
#include "daemon/record/pipeline/lasting_code.h"
#include "daemon/record/process/users.h"

namespace profd {
namespace {

constexpr Nanos kLongestWait = 3 * kSecond;
constexpr size_t kMostWaitingBytes = 16 * kMiB;
constexpr Nanos kJitInterval = kSecond;
constexpr Nanos kCgroupLifetime = 500 * kMillisecond;
// Only the long way notes that a cgroup or an exited thread is still in use.
constexpr Nanos kFamiliarFor = 500 * kMillisecond;
constexpr Nanos kRescanInterval = 10 * kSecond;
constexpr size_t kRecentHoles = 64;
// While loss goes on, a process is read again at most this often.
constexpr Nanos kRecentReading = kSecond;
constexpr Nanos kUserLifetime = 2 * kSecond;
// One round can hold more than a user's whole burst.
constexpr size_t kMostFramesUncharged = 8192;

// Not the addresses of a program that is not position-independent, nor those that the kernel
// chooses when randomization is off.
bool IsRandomized(uint64_t address) {
  const auto near = [address](uint64_t start) { return address - start < 256 * kMiB; };
  return address >> 32 != 0 && !near(0x555555554000) && !near(0x7ffff0000000);
}

uint64_t UserAddressOf(const RawSample& sample) {
  return sample.user_chain.empty() ? 0 : ChainAt(sample.user_chain, 0);
}

// A program that replaced the one with these mappings would not run at a random address of theirs.
bool RunsIn(const RawSample& sample, const AddressSpace& space) {
  if (sample.user_chain.empty()) return space.size() == 0;
  return IsRandomized(UserAddressOf(sample)) && space.Find(UserAddressOf(sample)) != nullptr;
}

// Whether a mapping from a scan is known to be newer than the sample. What only the scan found is
// dated just before it.
bool CameLater(const Mapping* mapping, const RawSample& sample, Nanos scanned) {
  if (mapping == nullptr || mapping->binary->file->kind != BinaryKind::kFile) return false;
  return mapping->binary->mapped_at > sample.time && mapping->binary->mapped_at != scanned - 1;
}

// With one file after another at an address, a later scan cannot tell which the sample ran in.
bool MayHaveBeenReplaced(const RawSample& sample, const Process& process) {
  return process.remaps ||
         CameLater(process.space.Find(UserAddressOf(sample)), sample, process.scanned);
}

// Keeps the mappings of the sample's moment, but for the huge pages that a scan found to be text.
void AdoptMovedText(const Process& process, WaitingSample& waiting) {
  const Mapping* own = waiting.space.Find(process.text_at);
  const Mapping* text = process.space.Find(process.text_at);
  if (own != nullptr && own->binary->file->kind == BinaryKind::kAnonymous && text != nullptr &&
      text->binary->file->kind == BinaryKind::kFile &&
      !CameLater(text, waiting.sample, process.scanned)) {
    waiting.space.Map(*text);
  }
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
      stacks_(inspector, state_.processes),
      familiar_(buffer) {}

void Attributor::Configure(const SamplingConfig& config) {
  include_idle_ = config.include_idle;
  stacks_.KeepLeafOnly(config.stacks == StackMode::kNone);
  familiar_.Forget();
}

PROFD_HOT void Attributor::OnSample(const RawSample& sample) {
  work_.SwitchTo(WorkClock::kSamples);
  if (sample.pid == 0 && !include_idle_ && state_.idle.InIdleLoop(sample.kernel_chain)) {
    ++totals_.idle_samples_total;
  } else if (sample.registers.empty() && familiar_.Store(sample)) {
    ++totals_.samples_total;
    totals_.frame_pointer_stacks_total += !sample.user_chain.empty();
  } else {
    Attribute(sample);
  }
}

PROFD_HOT void Attributor::Attribute(const RawSample& sample) {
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
    familiar_.Forget();
  }
  Process& process = *(*thread)->process;
  const std::shared_ptr<const Cgroup>* cgroup = CgroupOf(sample, **thread);
  if (!sample.registers.empty()) {
    WorkingSet& read = stacks_.working_set();
    read.Note(thread);
    read.NoteWhole(**thread);
    read.NoteWhole(process);
    read.Note(cgroup);
    if (cgroup != nullptr) read.Note(cgroup->get());
  }

  const bool in_doubt = !model.Trusts(process);
  std::shared_ptr<Binary> awaited;
  if (trusted) {
    StackBuilder::Stack stack = Build(sample, **thread, process.space, state_.kernel.maps());
    if (stack.in_unclaimed_kernel && state_.kernel.LookForModule(sample.time)) {
      stack = Build(sample, **thread, process.space, state_.kernel.maps());
    }
    if (in_doubt) CutAtDoubt(process.space, process, stack);
    // Code that was moved with mremap has no record.
    if (stack.outside_mappings && sample.time - process.scanned > kRescanInterval && !reaped) {
      model.WantScan(process, sample.time);
    }
    if (!stack.waits_for && cgroup != nullptr) {
      if (Store(sample, **thread, **cgroup, stack) && sample.registers.empty() &&
          !stacks_.leaf_only() && !stack.in_jit && !stack.reduced && !stack.deferred && !reaped &&
          !in_doubt && process.ended == kNever) {
        familiar_.Learn(sample, stack.frames, process.space, state_.kernel.maps().core());
        // Only the long way has the cgroup of such samples read again.
        if (sample.cgroup_id == 0) familiar_until_ = 0;
      }
      return;
    }
    awaited = std::move(stack.waits_for);
  } else {
    model.WantScan(process, sample.time);
  }
  WaitingSample waiting(sample, *thread, state_.kernel.maps());
  if (cgroup != nullptr) waiting.cgroup = *cgroup;
  waiting.awaits_scan = !trusted;
  waiting.in_doubt = in_doubt;
  waiting.awaits_text = !in_doubt && ProcessModel::AwaitsText(process);
  if (waiting.cgroup) waiting.awaits_binary = std::move(awaited);
  Wait(std::move(waiting));
}

// Whether the sample need not wait for a scan. During a loss, another scan would tell no more.
PROFD_HOT bool Attributor::CanTrust(const RawSample& sample, const Process& process) const {
  if (ProcessModel::AwaitsText(process)) return false;
  return state_.processes.Trusts(process) ||
         (sample.time < state_.processes.blind_until() &&
          process.scanned > sample.time - kRecentReading && process.known_since != 0 &&
          !process.remaps && RunsIn(sample, process.space));
}

PROFD_HOT StackBuilder::Stack Attributor::Build(const RawSample& sample, const Thread& thread,
                                                const AddressSpace& space,
                                                const KernelMaps& kernel) {
  if (frames_uncharged_ > kMostFramesUncharged) ChargeUsers(sample.time);
  const Detail detail = shares_.DetailFor(UserOf(thread, sample.time));
  if (detail == Detail::kWhole) return stacks_.Build(sample, thread, space, kernel);
  StackBuilder::Stack stack = stacks_.Build(Reduced(sample, detail), thread, space, kernel);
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

// The leaf has passed MayHaveBeenReplaced already.
void Attributor::CutAtLaterMapping(const WaitingSample& waiting, StackBuilder::Stack& stack) {
  for (size_t i = 1; i < stack.frames.size(); ++i) {
    if (CameLater(stack.frames[i].mapping, waiting.sample, waiting.scanned)) {
      return stacks_.CutAt(i, stack);
    }
  }
}

// A process that is gone before its first sample is read counts as its nearest living ancestor's.
PROFD_HOT uint32_t Attributor::UserOf(const Thread& thread, Nanos time) {
  Process& process = *thread.process;
  const bool is_known = process.user_read != 0;
  if ((is_known && time - process.user_read < kUserLifetime) || process.key.pid <= 0 ||
      !shares_.configured()) {
    return process.user;
  }
  process.user_read = time;
  std::optional<uint32_t> user = AccountOf(process.key.pid, proc_);
  if (!user && is_known) return process.user;
  if (!user) {
    for (const int32_t ancestor : state_.processes.HandleFor(process, thread.tid).ancestors) {
      if (!user) user = AccountOf(ancestor, proc_);
    }
  }
  return process.user = user.value_or(kUnknownUser);
}

void Attributor::ChargeUsers(Nanos now) {
  frames_uncharged_ = 0;
  shares_.Charge(buffer_.TakeUsage(), now);
  if (shares_.limits_anyone()) familiar_.Forget();
  for (const Hole& hole : shares_.TakeHoles()) OnHole(hole);
}

// Null if it is not known yet.
PROFD_HOT const std::shared_ptr<const Cgroup>* Attributor::CgroupOf(const RawSample& sample,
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
  work_.SwitchTo(WorkClock::kTracking);
  familiar_.Forget();
  familiar_until_ = 0;  // The model may shed mappings at the end of the round.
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
        }
      },
      record.body);
}

void Attributor::OnBlind(Nanos until) {
  state_.processes.Distrust(until);
  familiar_.Forget();
}

void Attributor::OnHole(const Hole& hole) {
  if (hole.cause == HoleCause::kLostSamples) totals_.lost_samples_total += hole.count;
  if (hole.cause == HoleCause::kLostTracking) totals_.lost_tracking_total += hole.count;
  if (hole.cause == HoleCause::kThrottled) totals_.throttles_total += hole.count;
  buffer_.Add(hole);
  std::vector<Hole>& recent = totals_.recent_holes;
  AppendHole(recent, hole, kHoleJoinGap);
  if (recent.size() > kRecentHoles) recent.erase(std::ranges::min_element(recent, {}, &Hole::end));
}

void Attributor::Wait(WaitingSample waiting) {
  waiting_bytes_ += waiting.bytes();
  waiting_.push_back(std::move(waiting));
  while (waiting_bytes_ > kMostWaitingBytes) MakeRoom();
}

// Gives up the oldest samples of the file that holds up the most, so that a large program that is
// slow to read does not cost the others their stacks.
void Attributor::MakeRoom() {
  const auto awaited = [](const WaitingSample& waiting) -> const Image* {
    return waiting.awaits_binary ? waiting.awaits_binary->image.get() : nullptr;
  };
  std::map<const Image*, size_t> held;
  for (const WaitingSample& waiting : waiting_) held[awaited(waiting)] += waiting.bytes();
  const Image* heaviest =
      std::ranges::max_element(held, {}, [](const auto& entry) { return entry.second; })->first;
  const size_t goal = waiting_bytes_ - kMostWaitingBytes / 16;
  for (WaitingSample& waiting : std::exchange(waiting_, {})) {
    if (waiting_bytes_ > goal && awaited(waiting) == heaviest) {
      Retry(waiting, true, true);
      waiting_bytes_ -= waiting.bytes();
    } else {
      waiting_.push_back(std::move(waiting));
    }
  }
}

Nanos Attributor::Settle(Nanos drained, bool give_up) {
  drained_ = drained;
  if (std::exchange(state_.surveyed, false) || drained >= familiar_until_) {
    familiar_until_ = drained + kFamiliarFor;
    familiar_.Forget();
  }
  const bool files_arrived = inspector_.Collect();
  work_.SwitchTo(WorkClock::kSamples);
  Nanos settled = drained;
  for (size_t left = waiting_.size(); left > 0; --left) {
    WaitingSample waiting = std::move(waiting_.front());
    waiting_.pop_front();
    // Counted from its reading, since after a stall every sample is old.
    waiting.deadline = std::min(waiting.deadline, drained + kLongestWait);
    if (Retry(waiting, files_arrived, give_up || drained >= waiting.deadline)) {
      waiting_bytes_ -= waiting.bytes();
      continue;
    }
    settled = std::min(settled, waiting.sample.time);
    waiting_.push_back(std::move(waiting));
  }
  ChargeUsers(drained);
  work_.SwitchTo(WorkClock::kTracking);
  state_.processes.Expire(drained);
  state_.kernel.Reached(drained);
  work_.SwitchTo(WorkClock::kNeither);
  return settled;
}

bool Attributor::Retry(WaitingSample& waiting, bool files_arrived, bool last_chance) {
  const std::shared_ptr<Process> sampled = waiting.thread->process;
  if (!waiting.cgroup) {
    const bool replaced = state_.processes.Find(sampled->key.pid) != sampled.get();
    if (!sampled->cgroup_known && !replaced && !last_chance) return false;
    waiting.cgroup = sampled->cgroup ? sampled->cgroup : unknown_cgroup_;
  }
  if (waiting.awaits_scan && !Verify(waiting, last_chance)) return false;
  if (const auto& binary = waiting.awaits_binary; binary && !last_chance) {
    if (!files_arrived || binary->state == Binary::State::kRequested) return false;
  }
  StackBuilder::Stack stack = Build(waiting.sample, *waiting.thread, waiting.space, waiting.kernel);
  waiting.awaits_binary = stack.waits_for;
  if (stack.waits_for && !last_chance) return false;
  if (waiting.in_doubt) CutAtDoubt(waiting.space, *waiting.thread->process, stack);
  if (waiting.scanned != kNever) CutAtLaterMapping(waiting, stack);
  Store(waiting.sample, *waiting.thread, *waiting.cgroup, stack);
  return true;
}

// Decides whose sample it was, once /proc has been read since. In doubt it is nobody's.
bool Attributor::Verify(WaitingSample& waiting, bool last_chance) {
  ProcessModel& model = state_.processes;
  const RawSample& sample = waiting.sample;
  const Process& before = *waiting.thread->process;
  if (waiting.awaits_text && before.text_at == 0) {  // The surveyor has given up.
    shares_.NoteLoss(UserOf(*waiting.thread, sample.time), sample.time);
    waiting.awaits_scan = false;
    return true;
  }
  Process* now = model.Find(sample.pid);
  if (now == &before && !last_chance &&
      (now->scanned <= sample.time || (now->ended == kNever && ProcessModel::AwaitsText(*now)))) {
    model.WantScan(*now, drained_);
    return false;
  }

  const std::shared_ptr<const Thread>* thread =
      model.ThreadFor(sample.pid, sample.tid, sample.time);
  const bool read_since = thread != nullptr && now->known_since > sample.time &&
                          (now == &before || now->origin == ProcessOrigin::kFound);
  // If records since the sample are missing, what was read may have started after it.
  const bool blind = sample.time < model.blind_until();
  const bool confirmed = now == &before && waiting.space.size() > 0;
  if (read_since &&
      (!blind || confirmed ||
       (RunsIn(sample, now->space) && waiting.space.Find(UserAddressOf(sample)) == nullptr))) {
    waiting.thread = *thread;
    if (!MayHaveBeenReplaced(sample, *now)) {
      waiting.space = now->space;
      waiting.scanned = now->scanned;
      waiting.in_doubt = blind;
    } else if (waiting.in_doubt || now != &before) {
      waiting.space = {};
    } else {
      AdoptMovedText(*now, waiting);
    }
  } else if (read_since || (!model.Trusts(before) && (before.remaps || waiting.space.size() == 0 ||
                                                      !RunsIn(sample, waiting.space)))) {
    waiting.thread = ProcessModel::Nameless(sample.pid, sample.tid);
    waiting.space = {};
  }
  waiting.awaits_scan = false;
  return true;
}

PROFD_HOT bool Attributor::Store(const RawSample& sample, const Thread& thread,
                                 const Cgroup& cgroup, const StackBuilder::Stack& stack) {
  if (!buffer_.Add(LiveSample{sample.time, sample.period, sample.cpu, sample.event, &thread,
                              &cgroup, stack.frames})) {
    OnHole({HoleCause::kLostSamples, sample.time, sample.time, sample.cpu, 1});
    return false;
  }
  ++totals_.samples_total;
  if (stack.unwound) ++totals_.stack_ends_total[static_cast<size_t>(*stack.unwound)];
  totals_.frame_pointer_stacks_total += stack.by_frame_pointer;
  frames_uncharged_ += stack.frames.size();
  if (stack.reduced) shares_.NoteReduced(thread.process->user, sample.time);
  if (Process& process = *thread.process; process.text_deferred && stack.in_jit) {
    shares_.NoteLoss(process.user, sample.time);
    if (sample.time - process.scanned > kRescanInterval)
      state_.processes.WantScan(process, sample.time);
  }
  if (stack.deferred) shares_.NoteLoss(thread.process->user, sample.time);
  if (Process& process = *thread.process;
      stack.in_jit &&
      (process.jit_reported == 0 ||
       (process.ended == kNever && sample.time - process.jit_reported >= kJitInterval))) {
    process.jit_reported = sample.time;
    ReportJit(process, thread.tid, process.ended != kNever);
  }
  return true;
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
  status.processes = state_.processes.processes();
  status.threads = state_.processes.threads();
}

}  // namespace profd
