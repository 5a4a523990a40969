#include "daemon/record/waits/direct_map.h"

#include <bpf/bpf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <random>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace profd {
namespace {

// The bits of a page table entry that hold an address, and how many places the direct map may have.
#ifdef __x86_64__
constexpr int kMostCandidates = 64 << 10;  // A GiB apart.
constexpr int kWidestAddress = 56;

// Without AMD's bit for encryption.
uint64_t PhysicalMask() {
  constexpr unsigned kEncryptionLeaf = 0x8000001f;
  uint64_t mask = (uint64_t{1} << 52) - 1;
  unsigned features = 0;
  unsigned bits = 0;
  unsigned unused = 0;
  if (__get_cpuid(kEncryptionLeaf, &features, &bits, &unused, &unused) != 0 &&
      (features & 3) != 0) {
    mask &= ~(uint64_t{1} << (bits & 63));
  }
  return mask;
}

uint64_t DirectMapEnd(int /*usual_bits*/) { return UINT64_MAX; }
#else
constexpr int kMostCandidates = 512 << 10;  // Half a GiB apart. Some sockets' memory lies high.
constexpr int kWidestAddress = 52;

uint64_t PhysicalMask() { return (uint64_t{1} << 50) - 1; }

// It takes the lower half of the kernel's addresses.
uint64_t DirectMapEnd(int usual_bits) { return -(uint64_t{1} << (usual_bits - 1)); }
#endif

// Only where the page tables have room does the kernel grant an address above 48 bits.
bool HasWideAddresses() {
  constexpr uintptr_t kHigh = uintptr_t{1} << 49;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* page =
      mmap(reinterpret_cast<void*>(kHigh), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  munmap(page, 1);
  return reinterpret_cast<uintptr_t>(page) >= kHigh;
}

void DescribePageTables(SamplerControl& control) {
  // That lies on the first stack, which is at the top of the usual addresses.
  const int usual_bits = std::bit_width(getauxval(AT_RANDOM));
  const uint64_t page = getpagesize();
  const int page_bits = std::countr_zero(page);
  const int index_bits = page_bits - 3;
  control.page_bits = page_bits;
  control.address_bits = HasWideAddresses() ? kWidestAddress : usual_bits;
  control.top_shift = page_bits + (control.address_bits - page_bits - 1) / index_bits * index_bits;
  control.page_number_mask = PhysicalMask() & -page;
  control.direct_map_end = DirectMapEnd(usual_bits);
}

}  // namespace

Status FindDirectMap(int probe_program, SamplerControl& control) {
  std::random_device random;
  const volatile uint64_t known = uint64_t{random()} << 32 | random() | 1;
  control.probe_address = reinterpret_cast<uintptr_t>(&known);
  control.probe_value = known;
  DescribePageTables(control);
  for (int tried = 0; tried < kMostCandidates; ++tried) {
    bpf_test_run_opts options{.sz = sizeof options};
    if (const int failure = bpf_prog_test_run_opts(probe_program, &options); failure < 0) {
      return SystemError("running a BPF program", -failure);
    }
    if (control.probe_found != 0) return {};
  }
  return Error{Code::kUnimplemented,
               "this kernel's page tables cannot be read, as in a paravirtual Xen guest"};
}

}  // namespace profd
