// All that the wait sampler knows of x86-64: a thread's registers, and the entries of page tables.
#pragma once

#include <asm/unistd_64.h>

#include "daemon/record/loader/bpf/kernel_types.h"
#include "state.h"

enum { kDirectMapAlignmentBits = 30 };

static __always_inline void CopyRegisters(const struct pt_regs* user) {
  __u64* to = current.record.registers;
  *to++ = user->ax, *to++ = user->bx, *to++ = user->cx, *to++ = user->dx, *to++ = user->si;
  *to++ = user->di, *to++ = user->bp, *to++ = user->sp, *to++ = user->ip, *to++ = user->r8;
  *to++ = user->r9, *to++ = user->r10, *to++ = user->r11, *to++ = user->r12, *to++ = user->r13;
  *to++ = user->r14, *to = user->r15;
}

// Global, so that the verifier does not follow each case through all that comes after.
__noinline int GeneralizeCall(void) {
  switch (call.number) {
    case __NR_poll:
      call.number = __NR_ppoll;
      break;
    case __NR_select:
      call.number = __NR_pselect6;
      break;
    case __NR_epoll_wait:
      call.number = __NR_epoll_pwait;
      break;
    case __NR_pause:
      call.number = __NR_rt_sigsuspend;
      break;
    case __NR_fork:
    case __NR_vfork:
      call.argument[0] = call.number == __NR_vfork ? kVfork : 0;
      call.number = __NR_clone;
      break;
    case __NR_open:
      call.number = __NR_openat;
      break;
    // Of these, only that they take a path matters.
    case __NR_stat:
    case __NR_lstat:
    case __NR_access:
    case __NR_readlink:
    case __NR_rename:
    case __NR_unlink:
    case __NR_mkdir:
    case __NR_rmdir:
      call.number = __NR_statx;
      break;
    default:
      break;
  }
  return 0;
}

static __always_inline void ReadCall(const struct pt_regs* user) {
  __u64* to = call.argument;
  *to++ = user->di, *to++ = user->si, *to++ = user->dx, *to = user->r10;
  call.number = (long)user->orig_ax;
  GeneralizeCall();
}

// A 64-bit program may make a 32-bit call too.
static __always_inline bool IsNarrowCall(struct task_struct* task, const struct pt_regs* user) {
  enum { kCall32 = 2 };
  return task->thread_info.status & kCall32;
}

static __always_inline bool IsNarrowCode(const struct pt_regs* user) {
  enum { kCode32 = 0x23 };  // The code segment follows the address.
  return (KernelWord((__u64)&user->ip + 8) & 0xffff) == kCode32;
}

static __always_inline __u64 WithoutTag(__u64 address) { return address; }
static __always_inline __u64 WithoutSignature(__u64 address) { return address; }

enum {
  kPresent = 1,
  kTableFlags = 7,  // Present, writable and for users.
  kUncached = 0x18,
  kHuge = 0x80,
  kInaccessible = 0x100,
};

static __always_inline bool IsTable(__u64 entry) {
  return (entry & (kHuge | kTableFlags)) == kTableFlags;
}

// A word that has the page's number, or 0.
static __always_inline __u64 PageOf(__u64 entry, __u64 shift, bool is_last) {
  const bool is_page = is_last || (shift <= 30 && (entry & kHuge));
  if (!is_page || !(entry & (kPresent | kInaccessible)) || (entry & kUncached)) return 0;
  // NUMA balancing makes pages inaccessible for a while, and inverts their numbers meanwhile.
  return entry & kPresent ? entry : ~entry;
}
