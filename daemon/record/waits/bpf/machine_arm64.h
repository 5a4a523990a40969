// All that the wait sampler knows of arm64: a thread's registers, and the entries of page tables.
#pragma once

#include <asm/unistd.h>

#include "daemon/record/loader/bpf/kernel_types.h"
#include "state.h"

enum { kDirectMapAlignmentBits = 29 };

// The kernel keeps them in the order of a perf sample.
static __always_inline void CopyRegisters(const struct pt_regs* user) {
  bpf_probe_read_kernel(current.record.registers, sizeof current.record.registers, user);
}

static __always_inline void ReadCall(const struct pt_regs* user) {
  __u64* to = call.argument;
  *to++ = user->orig_x0, *to++ = user->regs[1], *to++ = user->regs[2], *to = user->regs[3];
  call.number = user->syscallno;
}

static __always_inline bool IsNarrowCode(const struct pt_regs* user) {
  enum { kMode32 = 0x10 };
  return user->pstate & kMode32;
}

static __always_inline bool IsNarrowCall(struct task_struct* task, const struct pt_regs* user) {
  return IsNarrowCode(user);
}

// The CPU ignores the top byte of an address of data.
static __always_inline __u64 WithoutTag(__u64 address) { return address << 8 >> 8; }

static __always_inline __u64 WithoutSignature(__u64 address) {
  return address & ((1ULL << control.address_bits) - 1);
}

enum { kValid = 1, kTableOrPage = 2, kUncached = 0x18 };

static __always_inline bool IsTable(__u64 entry) {
  return (entry & (kValid | kTableOrPage)) == (kValid | kTableOrPage);
}

// A word that has the page's number, or 0. NUMA balancing makes pages invalid for a while. In the
// last table, those still differ from swapped pages by their second bit.
static __always_inline __u64 PageOf(__u64 entry, __u64 shift, bool is_last) {
  return (entry & (is_last ? kTableOrPage : kValid)) && !(entry & kUncached) ? entry : 0;
}
