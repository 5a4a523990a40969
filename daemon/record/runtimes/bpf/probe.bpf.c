// Runs at each CPU sample, just before the kernel writes it.
#include "python_walk.h"

// The kernel keeps the helpers that read its memory from programs that are not GPL-compatible.
char kLicense[] SEC("license") = "Dual MIT/GPL";

// In an interrupt, the helper faults no page in and takes no lock.
static __always_inline __u64 WordAt(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof word, (void*)address);
  return word;
}
#define FETCH(walk, field, size, address) \
  (bpf_probe_read_user((walk)->field, size, (void*)(address)) == 0)
static __always_inline bool HasMoved(void) { return false; }

#include "python_frames.h"

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Walk);
} walks SEC(".maps");

// The context begins with the interrupted registers.
SEC("perf_event")
int OnSample(const __u64* registers) {
  enum { kKeepSample = 1 };
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  const struct RuntimeProcess* process = RuntimeOf(task);
  if (!process || process->python.interpreters == 0) return kKeepSample;
  const __u32 only = 0;
  struct Walk* walk = bpf_map_lookup_elem(&walks, &only);
  if (!walk) return kKeepSample;
  BeginWalk(walk, &process->python, task, bpf_ktime_get_ns());
  walk->stack.head.ip = registers[kAddressInSample];
  SendFrames(walk);
  return kKeepSample;
}
