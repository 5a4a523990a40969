#include "daemon/record/waits/direct_map.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include <random>

#include "lib/base/units.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace profd {
namespace {

// No host has memory at higher addresses than this many GiB.
constexpr int kMostCandidates = 64 << 10;

// The bits of a page table entry that hold an address, without AMD's bit for encryption.
uint64_t PageNumberMask() {
  uint64_t mask = (uint64_t{1} << 52) - 4 * kKiB;
#ifdef __x86_64__
  constexpr unsigned kEncryptionLeaf = 0x8000001f;
  unsigned features = 0;
  unsigned bits = 0;
  unsigned unused = 0;
  if (__get_cpuid(kEncryptionLeaf, &features, &bits, &unused, &unused) != 0 &&
      (features & 3) != 0) {
    mask &= ~(uint64_t{1} << (bits & 63));
  }
#endif
  return mask;
}

// Only with five levels does the kernel grant an address above 47 bits.
bool HasFiveLevels() {
  constexpr uintptr_t kHigh = uintptr_t{1} << 48;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* page =
      mmap(reinterpret_cast<void*>(kHigh), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  munmap(page, 1);
  return reinterpret_cast<uintptr_t>(page) >= kHigh;
}

}  // namespace

Status FindDirectMap(int probe_program, SamplerControl& control) {
  std::random_device random;
  const volatile uint64_t known = uint64_t{random()} << 32 | random() | 1;
  control.probe_address = reinterpret_cast<uintptr_t>(&known);
  control.probe_value = known;
  control.page_number_mask = PageNumberMask();
  control.five_levels = HasFiveLevels();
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
