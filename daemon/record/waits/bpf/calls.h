// Sorts the system calls.
#pragma once

#include "user_memory.h"

static __always_inline void Conclude(__u8 reason, __u8 flags) {
  current.record.reason = reason;
  current.record.flags |= flags;
}

// After a stop or a debugger's visit, a poll or a wait with a time limit goes on under another
// number, with the same arguments. The kernel's note of a futex begins as that of a poll does, but
// has higher flags in the place of `has_timeout`.
static __always_inline __u64 NumberOf(struct task_struct* task) {
  if (call.number != __NR_restart_syscall) return call.number;
  if (call.argument[0] < kPageBytes ||
      (__u64)BPF_CORE_READ(task, restart_block.poll.ufds) != call.argument[0]) {
    return __NR_nanosleep;
  }
  return BPF_CORE_READ(task, restart_block.poll.has_timeout) > 1 ? __NR_futex : __NR_ppoll;
}

// Of the calls whose arguments tell the reason or the holder.
enum CallKind {
  kOtherCall,
  kFutexCall,
  kReadCall,
  kWriteCall,
  kPollCall,
  kFlockCall,
  kRangeLockCall,
  kChildCall,
};

static __always_inline enum CallKind KindOf(__u64 number) {
  enum { kSetLockWait = 7, kOfdWait = 38 };
  switch (number) {
    case __NR_futex:
      return kFutexCall;
    case __NR_read:
    case __NR_readv:
    case __NR_pread64:
    case __NR_preadv:
    case __NR_preadv2:
    case __NR_recvfrom:
    case __NR_recvmsg:
    case __NR_recvmmsg:
      return kReadCall;
    case __NR_write:
    case __NR_writev:
    case __NR_pwrite64:
    case __NR_pwritev:
    case __NR_pwritev2:
    case __NR_sendto:
    case __NR_sendmsg:
    case __NR_sendmmsg:
    case __NR_sendfile:
      return kWriteCall;
    case __NR_ppoll:
      return kPollCall;
    case __NR_flock:
      return kFlockCall;
    case __NR_wait4:
    case __NR_waitid:
      return kChildCall;
    case __NR_fcntl:
      return (__u32)call.argument[1] == kSetLockWait || (__u32)call.argument[1] == kOfdWait
                 ? kRangeLockCall
                 : kOtherCall;
    default:
      return kOtherCall;
  }
}

static __always_inline void ExplainOtherCall(__u64 number, bool interruptible) {
  enum { kFutexWait = 455 };
  switch (number) {
    case __NR_fcntl:
      Conclude(kReasonOther, 0);
      break;
    case __NR_futex_waitv:
    case kFutexWait:
    case __NR_semop:
    case __NR_semtimedop:
      Conclude(kReasonCondition, kAwaitsWork);
      break;
    case __NR_nanosleep:
    case __NR_clock_nanosleep:
    case __NR_rt_sigsuspend:
    case __NR_rt_sigtimedwait:
      Conclude(kReasonSleep, kAwaitsWork);
      break;
    case __NR_pselect6:
      // Without descriptors, it is how CPython slept before 3.11.
      Conclude(call.argument[0] == 0 ? kReasonSleep : kReasonPoll, kAwaitsWork);
      break;
    case __NR_epoll_pwait:
    case __NR_epoll_pwait2:
    case __NR_io_uring_enter:
      Conclude(kReasonPoll, kAwaitsWork);
      break;
    case __NR_accept:
    case __NR_accept4:
      Conclude(kReasonNetwork, kAwaitsWork);
      break;
    case __NR_connect:
      Conclude(kReasonNetwork, 0);
      break;
    case __NR_msgrcv:
    case __NR_mq_timedreceive:
    case __NR_splice:
    case __NR_tee:
      Conclude(kReasonPipe, kAwaitsWork | kAwaitsPeer);
      break;
    case __NR_msgsnd:
    case __NR_mq_timedsend:
      Conclude(kReasonPipe, 0);
      break;
    case __NR_clone:
    case __NR_clone3: {
      const __u64 flags = number == __NR_clone3 ? UserInt(call.argument[0]) : call.argument[0];
      Conclude((flags & kVfork) ? kReasonChild : kReasonMemory, 0);
      break;
    }
    case __NR_mmap:
    case __NR_munmap:
    case __NR_mprotect:
    case __NR_mremap:
    case __NR_brk:
    case __NR_madvise:
    case __NR_mlock:
    case __NR_mlock2:
    case __NR_mlockall:
      Conclude(kReasonMemory, 0);
      break;
    case __NR_io_getevents:
    case __NR_io_pgetevents:
      Conclude(kReasonDisk, kAwaitsWork);
      break;
    case __NR_openat:
    case __NR_openat2:
      // A FIFO, or a FUSE file.
      Conclude(interruptible ? kReasonOther : kReasonDisk, 0);
      break;
    case __NR_fsync:
    case __NR_fdatasync:
    case __NR_sync:
    case __NR_syncfs:
    case __NR_msync:
    case __NR_sync_file_range:
    case __NR_fallocate:
    case __NR_truncate:
    case __NR_ftruncate:
    case __NR_fstat:
    case __NR_newfstatat:
    case __NR_statx:
    case __NR_statfs:
    case __NR_faccessat:
    case __NR_faccessat2:
    case __NR_getdents64:
    case __NR_readlinkat:
    case __NR_renameat:
    case __NR_renameat2:
    case __NR_unlinkat:
    case __NR_mkdirat:
    case __NR_copy_file_range:
    case __NR_io_submit:
      Conclude(kReasonDisk, 0);
      break;
    default:
      Conclude(kReasonOther, interruptible ? kAwaitsWork : 0);
  }
}
