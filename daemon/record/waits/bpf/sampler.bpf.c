// One run of SampleWaits over all tasks is a pass. It never sleeps, takes no lock of any process,
// and touches only memory that is resident. docs/waits.md describes the whole.
#include "reasons.h"
#include "runtime_locks.h"

// The kernel keeps the helpers that read its memory from programs that are not GPL-compatible.
char kLicense[] SEC("license") = "Dual MIT/GPL";

enum {
  kInterruptible = 0x1,
  kUninterruptible = 0x2,
  kStopped = 0x4 | 0x8 | 0x8000,  // By a signal, a debugger or the freezer.
  kWaking = 0x200,
  kNoLoad = 0x400,
};
static const __u64 kLongestRecheck = 10000000000;

// What was last reported of a thread.
struct Reported {
  __u64 fingerprint;
  __u64 time;
  __u64 recheck_at;  // When to look for its holder again.
  __u32 holder_tid;
  __u32 reason;
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct Reported);
} reported SEC(".maps");

static __always_inline __u32 CpuOf(struct task_struct* task) {
  if (bpf_core_field_exists(task->thread_info.cpu)) return task->thread_info.cpu;
  return BPF_CORE_READ((struct task_struct___before_5_16*)task, cpu);
}

// It would be running, had the sampler not taken its CPU.
static __always_inline bool MadeWay(struct task_struct* task) {
  struct task_struct* sampler = bpf_get_current_task_btf();
  return CpuOf(task) == bpf_get_smp_processor_id() &&
         task->sched_info.last_queued >= sampler->sched_info.last_arrival;
}

static __always_inline bool IsThrottled(struct task_struct* task) {
  return bpf_core_field_exists(struct cfs_rq, throttle_count) &&
         task->se.cfs_rq->throttle_count > 0;
}

static __always_inline __u64 SwitchesOf(struct task_struct* task) {
  return *(volatile unsigned long*)&task->nvcsw + *(volatile unsigned long*)&task->nivcsw;
}

static __always_inline bool HasRun(struct task_struct* task) {
  return NUMBER_IN(task, on_cpu) || SwitchesOf(task) != current.record.switches;
}

// All that a record says, apart from the holder, stays the same while this does.
static __always_inline __u64 FingerprintOf(struct task_struct* task, __u64 switches, __u32 state) {
  const __u64 kMix = 0x9e3779b97f4a7c15;
  const __u64* name = (const __u64*)task->comm;
  __u64 hash = (switches << 24 | state) * kMix;
  hash = (hash ^ (__u64)BPF_CORE_READ(task, cgroups)) * kMix;
  return ((hash ^ KernelWord((__u64)name)) * kMix ^ KernelWord((__u64)(name + 1))) | 1;
}

static __always_inline bool IsWantedAgain(__u32 tid) {
  return control.retake[tid / 8 % kRetakeBytes] >> tid % 8 & 1;
}

static __always_inline void Explain(struct task_struct* task, const struct pt_regs* user,
                                    __u32 state) {
  ReadCall(user);
  const bool interruptible = state & kInterruptible;
  const bool frozen = NUMBER_IN(task, frozen) || (task->flags & (kFrozen | kNoUserCode)) == kFrozen;
  if ((state & kStopped) || frozen) return Conclude(kReasonStopped, 0);
  if (NUMBER_IN(task, in_memstall)) return Conclude(kReasonMemory, 0);
  // io_uring sets this for waits on sockets too.
  if (NUMBER_IN(task, in_iowait) && call.number != __NR_io_uring_enter) {
    return Conclude(kReasonDisk, 0);
  }
  if ((task->flags & kNoUserCode) || IsNarrowCall(task, user)) {
    return Conclude(kReasonOther, interruptible ? kAwaitsWork : 0);
  }
  if (call.number < 0) return Conclude(kReasonMemory, 0);  // A page fault.
  ExplainCall(task, interruptible);
}

static __always_inline __u64* ChainSlot(__u32 index) {
  return (__u64*)current.parts + ((current.record.kernel_frames + index) & 255);
}

// Continues the chain that has the thread's own address, as the kernel does for a perf sample.
__noinline int WalkFramePointers(void) {
  __u64 frame = current.record.registers[kFramePointer];
  for (__u32 depth = 1; depth < kMostChainFrames && depth < control.chain_frames; ++depth) {
    const __u64 caller = WithoutSignature(UserWord(frame + 8));
    if (caller == 0) break;
    *ChainSlot(depth) = caller;
    current.record.chain_frames = depth + 1;
    frame = UserWord(frame);
  }
  return 0;
}

// A page that is absent reads as zeros, since frames may lie beyond an untouched array.
__noinline int CopyStack(void) {
  char* const copy = (char*)ChainSlot(current.record.chain_frames);
  const __u64 top = current.record.registers[kStackPointer];
  __u64 copied = 0;
  for (int page = 0; page < kMostStackBytes / kPageBytes && copied < control.stack_bytes; ++page) {
    const __u64 size = kPageBytes - (top + copied) % kPageBytes;
    const __u64 source = Locate(top + copied);
    if (bpf_probe_read_kernel(copy + copied, size, (void*)source) == 0) {
      current.record.stack_bytes = copied + size;
    }
    copied += size;
  }
  return 0;
}

// If the thread runs meanwhile, only its user address is kept, which was read before.
static __always_inline void CopyStacks(struct task_struct* task, bool wide) {
  struct WaitRecord* record = &current.record;
  const long bytes = bpf_get_task_stack(task, current.parts, kMostKernelFrames * 8, 0);
  record->kernel_frames = bytes > 0 ? bytes / 8 : 0;
  const bool has_user = !(task->flags & kNoUserCode);
  record->chain_frames = has_user;
  *ChainSlot(0) = record->registers[kAddress];
  if (has_user && wide) {
    WalkFramePointers();
    CopyStack();
    if (control.stack_bytes > 0) record->flags |= kHasRegisters;
  }
  if (!HasRun(task)) return;
  record->flags &= ~kHasRegisters;
  record->kernel_frames = 0;
  record->chain_frames = has_user;
  record->stack_bytes = 0;
  *ChainSlot(0) = record->registers[kAddress];
}

static __always_inline __u64 NextRecheck(const struct Reported* last) {
  if (holder_pace == kHasNoHolder) return ~0ULL;
  if (holder_pace == kHolderOftenChanges) return 0;
  const __u64 age = control.pass_time - last->time;
  return control.pass_time + (age < kLongestRecheck ? age : kLongestRecheck);
}

// When the buffer is full, a write fails and the program runs again for the same task. So what was
// reported changes only after a write that succeeded.
SEC("iter/task")
int SampleWaits(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task) return 0;
  struct seq_file* out = context->meta->seq;
  const __u64 switches = SwitchesOf(task);
  const __u32 state = task->__state;
  if (BPF_CORE_READ_BITFIELD(task, on_cpu) || (task->flags & kExiting)) return 0;
  const bool runnable = state == 0 || state == kWaking;
  const bool throttled = runnable && IsThrottled(task);
  if (runnable && !throttled && MadeWay(task)) return 0;
  const bool blocked = (state & (kUninterruptible | kNoLoad)) == kUninterruptible;
  const bool asleep = state & (kInterruptible | kUninterruptible | kStopped);
  // The kernel's own threads sleep when they have nothing to do.
  if (!runnable && !(task->flags & kNoUserCode ? blocked : asleep)) return 0;

  struct Reported* last = bpf_task_storage_get(&reported, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  __u32 tid = task->pid;
  const __u64 fingerprint = FingerprintOf(task, switches, state << 1 | throttled);
  const bool same = last && last->fingerprint == fingerprint && !IsWantedAgain(tid);
  if (same && control.pass_time < last->recheck_at) {
    bpf_seq_write(out, &tid, sizeof tid);
    return 0;
  }

  struct WaitRecord* record = &current.record;
  const struct pt_regs* user = (const struct pt_regs*)bpf_task_pt_regs(task);
  *record = (struct WaitRecord){.marked_tid = tid | kRecordFollows,
                                .pid = task->tgid,
                                .time = bpf_ktime_get_ns(),
                                .switches = switches,
                                .cpu_time = task->se.sum_exec_runtime};
  holder_pace = kHasNoHolder;
  lock_is_swapped_out = false;
  OpenMemoryOf(task);
  CopyRegisters(user);
  if (runnable) {
    Conclude(throttled ? kReasonThrottled : kReasonCpu, 0);
  } else {
    Explain(task, user, state);
  }
  const bool has_python = OpenRuntimesOf(task);
  if (record->reason == kReasonCondition || record->reason == kReasonLock) {
    ExplainRuntimeLock(call.argument[0]);
  }
  if (HasRun(task)) return 0;
  if (same && last &&
      (lock_is_swapped_out ||
       (last->holder_tid == record->holder_tid && last->reason == record->reason))) {
    if (bpf_seq_write(out, &tid, sizeof tid) == 0) last->recheck_at = NextRecheck(last);
    return 0;
  }

  record->cgroup_id = task->cgroups->dfl_cgrp->kn->id;
  CopyStacks(task, !IsNarrowCode(user));
  if (has_python && (record->flags & kHasRegisters)) SendFrames(&python.walk);
  const __u64 size = sizeof *record + (record->kernel_frames + record->chain_frames) * 8ULL +
                     (record->stack_bytes & 0x7fff);
  if (bpf_seq_write(out, &current, size) != 0 || !last) return 0;
  *last = (struct Reported){fingerprint, control.pass_time, 0, record->holder_tid, record->reason};
  last->recheck_at = NextRecheck(last);
  return 0;
}

// Tries the next place where the direct map may be, for direct_map.cc. It starts on a round
// address, somewhere below the caller's own page table.
SEC("raw_tp")
int ProbeDirectMap(void* context) {
  enum { kStepShift = kDirectMapAlignmentBits };
  const __u64 table = TopTableOf((struct task_struct*)bpf_get_current_task());
  if (control.direct_map == 0) control.direct_map = ((table >> kStepShift) + 1) << kStepShift;
  control.direct_map -= 1ULL << kStepShift;
  control.probe_found = KernelWord(Translate(table, control.probe_address)) == control.probe_value;
  return 0;
}
