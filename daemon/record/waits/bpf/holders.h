// Whom a thread waits for. Each function names a holder in the current record, or leaves it out.
#pragma once

#include "open_files.h"
#include "user_memory.h"

static __always_inline void BlameProcess(__u32 pid) {
  current.record.holder_pid = current.record.holder_tid = pid;
  if (pid != 0) current.record.flags |= kHolderIsProcess;
}

// `id` is from the waiter's memory, and so of its pid namespace.
static __noinline bool BlameOwner(struct task_struct* waiter, __u32 id, __u64 futex, bool shared) {
  struct task_struct* owner = TaskKnownTo(waiter, id);
  if (!owner) return false;
  const __u32 pid = BPF_CORE_READ(owner, tgid);
  // The owner of a shared lock may be in another namespace, where the ID means another thread.
  // Another process has the same page only if it takes part. The waiter's own has it in any case,
  // and in a container it has the same small IDs as a neighbour.
  const bool certain = pid == BPF_CORE_READ(waiter, tgid)
                           ? !shared || BPF_CORE_READ(waiter, thread_pid, level) == 0
                           : shared && Translate(TopTableOf(owner), futex) == Locate(futex);
  if (!certain) return false;
  current.record.holder_pid = pid;
  current.record.holder_tid = BPF_CORE_READ(owner, pid);
  return true;
}

// A pthread_mutex_t is 32-bit fields: the futex, a count, the owner, its users and its kind.
static __always_inline __u32 MutexOwner(__u64 futex) {
  enum { kKindFlags = 0x3f3 };
  const bool plausible =
      UserInt(futex) != 0 && UserInt(futex + 12) != 0 && (UserInt(futex + 16) & ~kKindFlags) == 0;
  return plausible ? UserInt(futex + 8) : 0;
}

// A pthread_rwlock_t has: readers and flags, writers, two futexes, two of padding and the writer.
static __always_inline __u32 WriterAt(__u64 lock) {
  const bool write_locked = (UserInt(lock) & 3) == 3 && (UserInt(lock + 8) & 1) != 0 &&
                            (UserInt(lock + 12) & 1) != 0 && UserInt(lock + 16) == 0 &&
                            UserInt(lock + 20) == 0;
  return write_locked ? UserInt(lock + 24) : 0;
}

static __always_inline __u32 RwlockWriter(__u64 futex) {
  const __u32 writer = WriterAt(futex - 12);
  return writer != 0 ? writer : WriterAt(futex - 8);
}

// `id` is as for wait4: positive for one child.
static __noinline void BlameChild(struct task_struct* parent, int id) {
  holder_pace = kHolderSeldomChanges;
  if (id > 0) return BlameProcess(BPF_CORE_READ(TaskKnownTo(parent, id), tgid));
  // Any child would do, so it must be the only one. Other threads have lists of their own.
  const __u64 list = (__u64)parent + OFFSET_OF(struct task_struct, children);
  const __u64 first = (__u64)BPF_CORE_READ(parent, children.next);
  if (first == list || KernelWord(first) != list || BPF_CORE_READ(parent, signal, nr_threads) > 1) {
    return;
  }
  const struct task_struct* child = (void*)(first - OFFSET_OF(struct task_struct, sibling));
  BlameProcess(BPF_CORE_READ(child, tgid));
}

struct FileLock {
  long long start;
  long long end;
  struct file* file;
  __u32 pid;
  bool exclusive;
  bool of_file;  // It belongs to an open file, which may have passed to other processes.
};

static __always_inline struct FileLock ReadFileLock(__u64 link) {
  enum { kWriteLock = 1, kOfFile = 2 | 1024 };  // F_WRLCK; FL_FLOCK and FL_OFDLCK.
  struct FileLock lock;
  const struct file_lock* whole;
  if (bpf_core_type_exists(struct file_lock_core)) {
    whole = (void*)(link - OFFSET_OF(struct file_lock, c.flc_list));
    lock.file = BPF_CORE_READ(whole, c.flc_file);
    lock.pid = BPF_CORE_READ(whole, c.flc_pid);
    lock.exclusive = BPF_CORE_READ(whole, c.flc_type) == kWriteLock;
    lock.of_file = BPF_CORE_READ(whole, c.flc_flags) & kOfFile;
  } else {
    const struct file_lock___before_6_9* old =
        (void*)(link - OFFSET_OF(struct file_lock___before_6_9, fl_list));
    whole = (void*)old;
    lock.file = BPF_CORE_READ(old, fl_file);
    lock.pid = BPF_CORE_READ(old, fl_pid);
    lock.exclusive = BPF_CORE_READ(old, fl_type) == kWriteLock;
    lock.of_file = BPF_CORE_READ(old, fl_flags) & kOfFile;
  }
  lock.start = BPF_CORE_READ(whole, fl_start);
  lock.end = BPF_CORE_READ(whole, fl_end);
  return lock;
}

// Locks change hands faster than the host's files are searched, so this tries the likely places.
__noinline bool HasOpen(__u64 task, __u64 file) {
  const struct fdtable* table = BPF_CORE_READ((struct task_struct*)task, files, fdt);
  const __u64 files = (__u64)BPF_CORE_READ(table, fd);
  for (int fd = 0; fd < 64; ++fd) {  // No table is smaller.
    if (KernelWord(files + fd * 8ULL) == file) return true;
  }
  return false;
}

// `list` is the file's locks of the kind that is wanted.
static __noinline void BlameLocker(struct task_struct* waiter, __u64 list,
                                   const struct FileLock* wanted) {
  enum { kMostLocksRead = 32 };
  holder_pace = kHolderOftenChanges;
  struct FileLock lock;
  __u64 link = list;
  for (int i = 0;; ++i) {
    link = KernelWord(link);
    if (link == 0 || link == list || i == kMostLocksRead) return;
    lock = ReadFileLock(link);
    const bool own = lock.of_file ? lock.file == wanted->file : lock.pid == wanted->pid;
    // Without branches, each of which would double the verifier's work.
    const bool overlaps = (lock.start <= wanted->end) & (lock.end >= wanted->start);
    if ((!(own & (lock.of_file == wanted->of_file))) & overlaps &
        (lock.exclusive | wanted->exclusive)) {
      break;
    }
  }
  const struct task_struct* taker = HostTask(waiter, lock.pid);
  const bool still_has_it = taker && (!lock.of_file || HasOpen((__u64)taker, (__u64)lock.file));
  const __u32 pid = still_has_it ? lock.pid : lock.of_file ? OpenerOf(waiter, (__u64)lock.file) : 0;
  if (pid != wanted->pid) BlameProcess(pid);
}
