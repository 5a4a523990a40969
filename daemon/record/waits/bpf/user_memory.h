// Reads another process's memory by walking its page tables.
//
// bpf_copy_from_user_task would take the process's mmap lock and fault pages in, so one stalled
// page would hang the pass. This takes no lock, and a page that is not in memory is simply absent.
// The kernel maps all memory at `control.direct_map`, which direct_map.cc finds.
#pragma once

#ifdef __aarch64__
#include "machine_arm64.h"
#else
#include "machine_x86_64.h"
#endif

enum { kPageBytes = 4096 };  // The smallest.

// Beyond the direct map lie devices, which must not be read.
static __always_inline __u64 InDirectMap(__u64 physical) {
  const __u64 address = control.direct_map + physical;
  return address < control.direct_map_end ? address : 0;
}

// 0 if the page is not in memory.
static __always_inline __u64 Translate(__u64 top_table, __u64 tagged_address) {
  enum { kMostLevels = 5 };
  const __u64 address = WithoutTag(tagged_address);
  if (top_table == 0 || control.direct_map == 0 || address >> control.address_bits != 0) return 0;
  const __u64 index_bits = control.page_bits - 3;
  __u64 table = top_table;
  __u64 shift = control.top_shift;
  for (int level = 0; level < kMostLevels; ++level, shift -= index_bits) {
    const __u64 entry = KernelWord(table + (address >> shift & ((1ULL << index_bits) - 1)) * 8);
    const bool is_last = shift == control.page_bits;
    if (!is_last && IsTable(entry)) {
      table = InDirectMap(entry & control.page_number_mask);
      continue;
    }
    const __u64 page = PageOf(entry, shift, is_last) & control.page_number_mask;
    const __u64 within = (1ULL << shift) - 1;
    return page == 0 ? 0 : InDirectMap((page & ~within) + (address & within));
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
