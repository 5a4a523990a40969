// Waits for CPython's global lock and for HotSpot's monitors. To the kernel, both are waits for a
// condition.
#pragma once

#include "calls.h"
#include "python_waits.h"

struct MonitorLayout monitors;

// Both runtimes name an owner in their own terms, so it is sought among the waiter's siblings.
struct {
  __u64 pthread;  // For the GIL's holder, or else 0.
  __u64 owner;    // As a monitor has it.
  __u64 object;
  __u64 link;
  __u64 head;
  __u64 pass_time;
  __s64 steps_left;     // In that pass.
  __u64 found_for[64];  // The latest task that had a lock, by a hash of the lock's address.
} siblings;

static __always_inline __u64 JavaThreadOf(struct task_struct* task) {
  const __u64 thread = WordAt(ThreadPointerOf(task) + monitors.thread_slot);
  return WordAt(thread) == monitors.thread_type ? thread : 0;
}

__noinline bool HasLocked(__u64 thread, __u64 object) {
  const __u64 top = UserInt(thread + monitors.lock_stack_top);
  for (__u64 i = 0; i < 8 && monitors.lock_stack + i * 8 < top; ++i) {
    if (WordAt(thread + monitors.lock_stack + i * 8) == object) return true;
  }
  return false;
}

__noinline bool IsOwner(__u64 task) {
  enum { kAnonymous = 1 };  // It locked the object before that had a monitor.
  if (siblings.pthread != 0) return IsSameThread(ThreadPointerOf((void*)task), siblings.pthread);
  const __u64 thread = JavaThreadOf((void*)task);
  if (thread == 0) return false;
  if (siblings.owner == kAnonymous) {
    return monitors.lock_stack_top != 0 && siblings.object != 0 &&
           HasLocked(thread, siblings.object);
  }
  if (monitors.owner_id != 0) return WordAt(thread + monitors.owner_id) == siblings.owner;
  return thread == siblings.owner || WordAt(thread + monitors.stack_base) - siblings.owner <
                                         WordAt(thread + monitors.stack_size);
}

// Moves on by a few, and returns the owner if it meets it.
__noinline __u64 SearchSiblings(void) {
  for (int i = 0; i < 16 && siblings.link != 0; ++i) {
    const __u64 next = KernelWord(siblings.link);
    siblings.link = next == siblings.head ? 0 : next;
    const __u64 task = next - OFFSET_OF(struct task_struct, thread_node);
    if (siblings.link != 0 && IsOwner(task)) return task;
  }
  return 0;
}

__noinline int BlameSibling(__u64 lock) {
  enum { kRoundsInAPass = 1024, kMostRounds = 256 };
  struct task_struct* waiter = (void*)current_task;
  current.record.flags = 0;
  current.record.holder_pid = current.record.holder_tid = 0;
  Conclude(kReasonLock, 0);
  holder_pace = kHolderOftenChanges;
  if (siblings.pthread == 0 && siblings.owner == 0) return 0;

  __u64* latest = &siblings.found_for[(lock * 0x9e3779b97f4a7c15 >> 58) & 63];
  __u64 owner = *latest;
  if (BPF_CORE_READ((struct task_struct*)owner, tgid) != current.record.pid ||
      (BPF_CORE_READ((struct task_struct*)owner, flags) & kExiting) || !IsOwner(owner)) {
    if (siblings.pass_time != control.pass_time) siblings.steps_left = kRoundsInAPass;
    siblings.pass_time = control.pass_time;
    siblings.link = siblings.head =
        (__u64)BPF_CORE_READ(waiter, signal) + OFFSET_OF(struct signal_struct, thread_head);
    owner = 0;
    for (int i = 0; i < kMostRounds && siblings.link != 0 && --siblings.steps_left >= 0; ++i) {
      owner = SearchSiblings();
      if (owner != 0) break;
    }
    *latest = owner;
  }
  if (owner == 0 || owner == current_task) return 0;
  current.record.holder_pid = current.record.pid;
  current.record.holder_tid = BPF_CORE_READ((struct task_struct*)owner, pid);
  return 0;
}

__noinline int ExplainGil(__u64 futex) {
  enum { kLastHolder = 8, kLocked = 16, kGilBytes = 208 };
  const struct PythonLayout* layout = &python.walk.layout;
  __u64 gil = layout->gil;
  if (gil == 0) {
    const __u64 state = FindState(&python.walk);
    const __u64 interpreter = WordAt(state != 0 ? state + kStateInterpreter : layout->interpreters);
    gil = WordAt(interpreter + layout->interpreter_gil);
  }
  if (gil == 0 || futex - gil >= kGilBytes) return 0;
  python.walk.stack.head.awaits_gil = true;
  const bool held = UserInt(gil + kLocked) == 1;
  siblings.pthread = held ? WordAt(WordAt(gil + kLastHolder) + layout->thread_id) : 0;
  siblings.owner = 0;
  return BlameSibling(gil);
}

__noinline int ExplainMonitor(void) {
  const __u64 thread = JavaThreadOf((void*)current_task);
  const __u64 monitor = thread != 0 ? WordAt(thread + monitors.pending_monitor) : 0;
  if (monitor == 0) return 0;
  siblings.pthread = 0;
  siblings.owner = WordAt(monitor + monitors.monitor_owner);
  siblings.object = WordAt(WordAt(monitor + monitors.monitor_object));  // Through a handle.
  return BlameSibling(monitor);
}

// Returns whether the process runs Python.
static __always_inline bool OpenRuntimesOf(struct task_struct* task) {
  const struct RuntimeProcess* process = RuntimeOf(task);
  current_task = (__u64)task;
  monitors.thread_type = python.walk.layout.interpreters = 0;
  if (!process) return false;
  monitors = process->java;
  BeginWalk(&python.walk, &process->python, task, current.record.time);
  return process->python.interpreters != 0;
}

static __always_inline void ExplainRuntimeLock(__u64 futex) {
  if (python.walk.layout.interpreters != 0) ExplainGil(futex);
  if (monitors.thread_type != 0) ExplainMonitor();
}
