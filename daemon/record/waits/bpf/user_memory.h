// Reads another process's memory by walking its page tables, on x86-64.
//
// bpf_copy_from_user_task would take the process's mmap lock and fault pages in, so one stalled
// page would hang the pass. This takes no lock, and a page that is not in memory is simply absent.
// The kernel maps all memory at `control.direct_map`, which direct_map.cc finds.
#pragma once

#include "daemon/record/loader/bpf/kernel_types.h"
#include "state.h"

enum {
  kPageBytes = 4096,
  kPresent = 1,
  kTableFlags = 7,  // Present, writable and for users.
  kUncached = 0x18,
  kHuge = 0x80,
  kInaccessible = 0x100,
};

// 0 if the page is not in memory.
static __always_inline __u64 Translate(__u64 top_table, __u64 address) {
  const int top_shift = control.five_levels ? 48 : 39;
  if (top_table == 0 || control.direct_map == 0 || address >> (top_shift + 8) != 0) return 0;
  __u64 table = top_table;
  for (int shift = top_shift; shift >= 12; shift -= 9) {
    const __u64 entry = KernelWord(table + (address >> shift & 511) * 8);
    if (shift > 12 && (entry & (kHuge | kTableFlags)) == kTableFlags) {
      table = control.direct_map + (entry & control.page_number_mask);
      continue;
    }
    const bool is_page = shift == 12 || (shift <= 30 && (entry & kHuge));
    if (!is_page || !(entry & (kPresent | kInaccessible)) || (entry & kUncached)) return 0;
    // NUMA balancing makes pages inaccessible for a while, and inverts their numbers meanwhile.
    const __u64 page = (entry & kPresent ? entry : ~entry) & control.page_number_mask;
    const __u64 within = (1ULL << shift) - 1;
    return control.direct_map + (page & ~within) + (address & within);
  }
  return 0;
}

static __always_inline __u64 TopTableOf(struct task_struct* task) {
  return (__u64)BPF_CORE_READ(task, mm, pgd);
}

static __always_inline void OpenMemoryOf(struct task_struct* task) {
  memory.top_table = TopTableOf(task);
  memory.page = 1;
}

// Where an address of the open memory is for the kernel, or 0. Global, so that the verifier checks
// it once. Calls nest at most eight deep, and this is the eighth.
__noinline __u64 Locate(__u64 address) {
  const __u64 page = address & -(__u64)kPageBytes;
  if (page != memory.page) {
    memory.page = page;
    memory.kernel_page = Translate(memory.top_table, page);
  }
  return memory.kernel_page == 0 ? 0 : memory.kernel_page + (address - page);
}

// The address is aligned. 0 if it cannot be read.
__noinline __u32 UserInt(__u64 address) {
  __u32 value = 0;
  if (address % sizeof value == 0) {
    bpf_probe_read_kernel(&value, sizeof value, (void*)Locate(address));
  }
  return value;
}

static __always_inline __u64 UserWord(__u64 address) {
  return address % 8 == 0 ? KernelWord(Locate(address)) : 0;
}
