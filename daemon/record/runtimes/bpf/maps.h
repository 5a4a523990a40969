// The maps that the probe and the wait sampler share.
#pragma once

#include "daemon/record/loader/bpf/kernel_types.h"
#include "daemon/record/runtimes/protocol.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, kMostRuntimeProcesses);
  __type(key, __u32);
  __type(value, struct RuntimeProcess);
} runtimes SEC(".maps");

// The keys of the texts that the daemon has. It clears them when it forgets any.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, kSentSlots);
  __type(key, __u32);
  __type(value, __u64);
} sent SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);  // The daemon sets it.
} python_ring SEC(".maps");

// A child that has run no other program has its parent's addresses, before the daemon knows of it.
static __always_inline const struct RuntimeProcess* RuntimeOf(struct task_struct* task) {
  __u32 pid = BPF_CORE_READ(task, tgid);
  const struct RuntimeProcess* own = bpf_map_lookup_elem(&runtimes, &pid);
  if (own) return own;
  const struct task_struct* parent = BPF_CORE_READ(task, real_parent);
  if (BPF_CORE_READ(parent, self_exec_id) != BPF_CORE_READ(task, self_exec_id)) return 0;
  pid = BPF_CORE_READ(parent, tgid);
  return bpf_map_lookup_elem(&runtimes, &pid);
}

#ifdef __aarch64__
enum { kAddressInSample = 32 };  // Among the interrupted registers, in the kernel's ABI.
// The C library keeps a thread's own data just below its thread pointer. Its size depends on the
// library, but no two threads' data are this close.
enum { kLargestPthread = 3072 };

// As of the thread's last switch. A program's first thread sets it without the kernel.
static __always_inline __u64 ThreadPointerOf(struct task_struct* task) {
  return BPF_CORE_READ(task, thread.uw.tp_value);
}
#else
enum { kAddressInSample = 16 };
enum { kLargestPthread = 0 };

static __always_inline __u64 ThreadPointerOf(struct task_struct* task) {
  return BPF_CORE_READ(task, thread.fsbase);
}
#endif

// Whether pthread_self() gives `pthread` on the thread that has that pointer.
static __always_inline bool IsSameThread(__u64 thread_pointer, __u64 pthread) {
  return pthread != 0 && thread_pointer - pthread <= kLargestPthread;
}
