// Who has a file open. The kernel keeps no such list, so a pass notes the files that it wants to
// know about, and SearchFiles goes through every descriptor of the host when the daemon can afford
// it. Each use of the result checks that it still holds.
#pragma once

#include "state.h"
#include "tasks.h"

enum { kReadEnd = 1, kWriteEnd = 2 };  // As FMODE_READ and FMODE_WRITE.
static const __u64 kSearchAgainAfter = 2000000000;

struct Opener {
  __u64 asked_at;
  __u32 lone_asker;     // A process often has both ends open. Its only thread cannot await itself.
  __u32 search_number;  // Of the search that answers, which is the first to begin after the asking.
  __u32 pid;            // 0 if there is none, or several.
  int fd;               // -1 until one is found.
};

// By the address of a file, or by that of a pipe plus one of its ends.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, __u64);
  __type(value, struct Opener);
} openers SEC(".maps");

static __always_inline __u64 PipeEnd(struct file* pipe, __u32 end) {
  return (__u64)BPF_CORE_READ(pipe, private_data) + end;
}

static __always_inline bool IsOpenAs(struct file* file, __u64 key) {
  const __u32 end = key & (kReadEnd | kWriteEnd);
  if (end == 0) return (__u64)file == key;
  return PipeEnd(file, end) == key && (BPF_CORE_READ(file, f_mode) & end) != 0;
}

// The one other process that has it open, or 0.
static __noinline __u32 OpenerOf(struct task_struct* waiter, __u64 key) {
  if (key == 0) return 0;
  const __u32 asker = BPF_CORE_READ(waiter, tgid);
  const struct Opener* known = bpf_map_lookup_elem(&openers, &key);
  if (known) {
    if (known->search_number > control.searches_ended) return 0;
    const __u32 pid = known->pid;
    if (pid != 0 && IsOpenAs(FileOf(HostTask(waiter, pid), known->fd), key)) {
      return pid == asker ? 0 : pid;
    }
    if (pid == 0 && control.pass_time - known->asked_at < kSearchAgainAfter) return 0;
  }
  const bool alone = BPF_CORE_READ(waiter, signal, nr_threads) == 1;
  const struct Opener wanted = {.asked_at = control.pass_time,
                                .lone_asker = alone ? asker : 0,
                                .search_number = control.search_number + 1,
                                .fd = -1};
  bpf_map_update_elem(&openers, &key, &wanted, BPF_ANY);
  control.wants_search = 1;
  return 0;
}

static __always_inline void NoteOpener(__u64 key, __u32 pid, __u32 fd) {
  struct Opener* opener = bpf_map_lookup_elem(&openers, &key);
  if (!opener || opener->search_number != control.search_number || opener->lone_asker == pid)
    return;
  if (opener->fd < 0) {
    opener->pid = pid;
    opener->fd = (int)fd;
  } else if (opener->pid != pid) {
    opener->pid = 0;
  }
}

SEC("iter/task_file")
int SearchFiles(struct bpf_iter__task_file* context) {
  struct task_struct* task = context->task;
  struct file* file = context->file;
  if (!task || !file) return 0;
  // A byte for each descriptor lets the daemon take a long search in parts.
  if (bpf_seq_write(context->meta->seq, &control.search_number, 1) != 0) return 0;
  if ((file->f_inode->i_mode & kTypeBits) != kFifo) {
    NoteOpener((__u64)file, task->tgid, context->fd);
    return 0;
  }
  if (file->f_mode & kReadEnd) NoteOpener(PipeEnd(file, kReadEnd), task->tgid, context->fd);
  if (file->f_mode & kWriteEnd) NoteOpener(PipeEnd(file, kWriteEnd), task->tgid, context->fd);
  return 0;
}
