// The few fields of the kernel's structures that the programs read. libbpf finds their offsets
// when it loads the program. A name with "___" is another version's form of the same structure.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
  struct list_head* next;
  struct list_head* prev;
};
struct hlist_node {
  struct hlist_node* next;
};
struct hlist_head {
  struct hlist_node* first;
};

#ifdef __aarch64__
struct pt_regs {
  __u64 regs[31];
  __u64 pstate;
  __u64 orig_x0;
  int syscallno;
};
struct thread_struct {
  struct {
    unsigned long tp_value;
  } uw;
};
#else
struct pt_regs {
  unsigned long ax, bx, cx, dx, si, di, bp, sp, ip, r8, r9, r10, r11, r12, r13, r14, r15, orig_ax;
};
struct thread_struct {
  unsigned long fsbase;
};
#endif

struct xa_node {
  unsigned char shift;
  void* slots[64];
};
struct xarray {
  void* xa_head;
};
struct idr {
  struct xarray idr_rt;
};
struct pid_namespace {
  struct idr idr;
};
struct upid {
  struct pid_namespace* ns;
};
struct pid {
  unsigned int level;
  struct hlist_head tasks[1];
  struct upid numbers[1];
};

struct file_lock_context {
  struct list_head flc_flock;
  struct list_head flc_posix;
};
struct inode {
  unsigned short i_mode;
  long long i_size;
  struct file_lock_context* i_flctx;
};
struct file {
  unsigned int f_mode;
  struct inode* f_inode;
  void* private_data;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct file_lock_core {
  struct list_head flc_list;
  unsigned int flc_flags;
  unsigned char flc_type;
  int flc_pid;
  struct file* flc_file;
};
struct file_lock {
  struct file_lock_core c;
  long long fl_start;
  long long fl_end;
};
struct file_lock___before_6_9 {
  struct list_head fl_list;
  unsigned int fl_flags;
  unsigned char fl_type;
  unsigned int fl_pid;
  struct file* fl_file;
};

struct sock_common {
  unsigned short skc_family;
  unsigned char skc_state;
};
struct sock {
  struct sock_common __sk_common;
  unsigned short sk_protocol;
  __u32 sk_max_ack_backlog;
  struct socket* sk_socket;
};
struct socket {
  struct file* file;
  struct sock* sk;
};
struct tcp_sock {
  __u64 bytes_sent;
  __u64 bytes_retrans;
  __u64 bytes_acked;
  __u32 snd_nxt;
  __u32 snd_una;
};
struct unix_sock {
  struct unix_address* addr;
  struct sock* peer;
};

struct kernfs_node {
  __u64 id;
};
struct cgroup {
  struct kernfs_node* kn;
};
struct css_set {
  struct cgroup* dfl_cgrp;
};
struct cfs_rq {
  int throttle_count;
};
struct sched_entity {
  __u64 sum_exec_runtime;
  struct cfs_rq* cfs_rq;
};
struct sched_info {
  unsigned long long last_arrival;
  unsigned long long last_queued;
};
struct thread_info {
  __u32 status;
  __u32 cpu;
};
struct mm_struct {
  void* pgd;
};
struct signal_struct {
  int nr_threads;
  struct list_head thread_head;
};
struct restart_block {
  union {
    struct {
      struct pollfd* ufds;
      int has_timeout;
    } poll;
  };
};
struct task_struct {
  struct thread_info thread_info;
  unsigned int __state;
  unsigned int flags;
  int on_cpu;
  struct sched_entity se;
  struct sched_info sched_info;
  struct mm_struct* mm;
  unsigned int in_iowait : 1;
  unsigned int in_memstall : 1;
  unsigned int frozen : 1;
  struct restart_block restart_block;
  int pid;
  int tgid;
  struct list_head children;
  struct list_head sibling;
  struct pid* thread_pid;
  struct hlist_node pid_links[1];
  unsigned long nvcsw;
  unsigned long nivcsw;
  char comm[16];
  struct files_struct* files;
  struct signal_struct* signal;
  struct css_set* cgroups;
  struct task_struct* real_parent;
  struct list_head thread_node;
  __u64 self_exec_id;
  struct thread_struct thread;
};
struct task_struct___before_5_16 {
  unsigned int cpu;
};

struct bpf_iter_meta {
  struct seq_file* seq;
};
struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};
struct bpf_iter__task_file {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
  __u32 fd;
  struct file* file;
};

#pragma clang attribute pop

#define OFFSET_OF(type, field) \
  __builtin_preserve_field_info(((type*)0)->field, BPF_FIELD_BYTE_OFFSET)
// For a field whose width differs between versions, or that a kernel may be built without.
#define NUMBER_IN(pointer, field) \
  (bpf_core_field_exists((pointer)->field) ? BPF_CORE_READ_BITFIELD_PROBED(pointer, field) : 0)

// 0 if nothing is there.
static __always_inline __u64 KernelWord(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_kernel(&word, sizeof word, (void*)address);
  return word;
}
