// The programs' variables. Only one thread runs them, so they need no locks.
#pragma once

#include <stdbool.h>

#include "daemon/record/waits/protocol.h"

// A section of its own makes it a map of its own, which the daemon maps into its memory.
struct SamplerControl control __attribute__((section(".data")));

// Of the thread that is being looked at.
struct {
  struct WaitRecord record;
  // The verifier cannot tell that the parts' lengths add up, so there is room to spare.
  char parts[2 * kMostStackBytes];
} current;

__u64 current_task;

// The system call that it is in, under the number of the most general call of its kind.
struct {
  long number;  // Negative if it is in none.
  __u64 argument[4];
} call;

enum { kVfork = 0x4000 };  // A flag of clone.
// Flags of a task.
enum {
  kExiting = 0x4,
  kFrozen = 0x10000,  // By cgroup v1, before Linux 6.1. Later kernels give the bit to kcompactd.
  kNoUserCode = 0x10 | 0x4000 | 0x200000,  // A worker of io_uring or vhost, or a kernel thread.
};

// How soon the holder may change while the wait goes on.
enum { kHasNoHolder, kHolderSeldomChanges, kHolderOftenChanges } holder_pace;
// Then nobody has touched it, and what was reported of the wait still holds.
bool lock_is_swapped_out;

struct {
  __u64 top_table;
  __u64 page;  // The latest that was located.
  __u64 kernel_page;
} memory;
