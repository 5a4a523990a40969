// The Python frames of a thread that is off the CPUs.
#pragma once

#include "daemon/record/runtimes/bpf/python_walk.h"
#include "user_memory.h"

// The verifier cannot tell that a copy's parts add up, so there is room to spare.
union {
  struct Walk walk;
  char room[(32 << 10) + kPageBytes];
} python;

__noinline __u64 WordAt(__u64 address) { return UserWord(address); }

__noinline bool FetchInto(__u64 offset, __u64 size, __u64 address) {
  for (int page = 0; page <= kMostLineBytes / kPageBytes && size > 0; ++page) {
    __u64 part = kPageBytes - address % kPageBytes;
    if (part > size) part = size;
    barrier_var(part);
    const __u64 source = Locate(address);
    if (part > kPageBytes ||
        bpf_probe_read_kernel(python.room + (offset & 0x7fff), part, (void*)source) != 0) {
      return false;
    }
    // Nothing pins the page. A text becomes a name, so it must not be from the page's next owner.
    if (offset >= __builtin_offsetof(struct Walk, text)) {
      memory.page = 1;
      if (Locate(address) != source) return false;
    }
    offset += part, address += part, size -= part;
  }
  return true;
}
#define FETCH(walk, field, size, address) \
  FetchInto(__builtin_offsetof(struct Walk, field), size, address)

__noinline bool HasMoved(void) {
  struct task_struct* task = (void*)current_task;
  return NUMBER_IN(task, on_cpu) ||
         BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) != current.record.switches;
}

#include "daemon/record/runtimes/bpf/python_frames.h"
