// Finds tasks by their IDs, and files by their descriptors. Nothing is locked, so what is found may
// be going away. Reading it is safe all the same.
#pragma once

#include "daemon/record/loader/bpf/kernel_types.h"

static __always_inline __u64 NamespaceAt(struct task_struct* task, __u64 level) {
  const __u64 numbers = (__u64)BPF_CORE_READ(task, thread_pid) + OFFSET_OF(struct pid, numbers[0]);
  const struct upid* number = (void*)(numbers + level * bpf_core_type_size(struct upid));
  return (__u64)BPF_CORE_READ(number, ns);
}

// A namespace keeps its IDs in a radix tree, whose pointers to nodes end in binary 10.
__noinline __u64 FindInNamespace(__u64 pid_namespace, __u32 id) {
  __u64 entry = (__u64)BPF_CORE_READ((struct pid_namespace*)pid_namespace, idr.idr_rt.xa_head);
  for (int level = 0; level < 4 && (entry & 3) == 2; ++level) {
    const struct xa_node* node = (void*)(entry - 2);
    const __u64 slot = id >> BPF_CORE_READ(node, shift);
    if (level == 0 && slot > 63) return 0;
    entry = KernelWord((__u64)node + OFFSET_OF(struct xa_node, slots[0]) + (slot & 63) * 8);
  }
  if (id == 0 || entry == 0 || (entry & 3) != 0) return 0;
  const __u64 link = (__u64)BPF_CORE_READ((struct pid*)entry, tasks[0].first);
  return link == 0 ? 0 : link - OFFSET_OF(struct task_struct, pid_links[0]);
}

// By an ID as `viewer` would use it. Null if there is none.
static __always_inline struct task_struct* TaskKnownTo(struct task_struct* viewer, __u32 id) {
  return (void*)FindInNamespace(NamespaceAt(viewer, BPF_CORE_READ(viewer, thread_pid, level)), id);
}

static __always_inline struct task_struct* HostTask(struct task_struct* any, __u32 id) {
  return (void*)FindInNamespace(NamespaceAt(any, 0), id);
}

static __always_inline struct file* FileOf(struct task_struct* task, __u32 fd) {
  const struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  if (fd >= BPF_CORE_READ(table, max_fds)) return 0;
  return (void*)KernelWord((__u64)BPF_CORE_READ(table, fd) + fd * 8ULL);
}

enum { kTypeBits = 0170000, kFifo = 0010000, kBlockDevice = 0060000, kRegular = 0100000 };
enum { kSocket = 0140000 };

static __always_inline __u32 TypeOf(struct file* file) {
  return BPF_CORE_READ(file, f_inode, i_mode) & kTypeBits;
}
