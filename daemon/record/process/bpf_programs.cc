#include "daemon/record/process/bpf_programs.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>

#include "lib/base/unique_fd.h"

namespace profd {
namespace {

constexpr size_t kMostFunctions = 256;  // The kernel's limit for one program.

// The kernel insists on zeros in every byte that the command does not use.
bpf_attr EmptyAttr() {
  bpf_attr attr;
  std::memset(&attr, 0, sizeof attr);
  return attr;
}

int Bpf(bpf_cmd command, bpf_attr& attr) {
  return static_cast<int>(syscall(SYS_bpf, command, &attr, sizeof attr));
}

}  // namespace

std::map<uint64_t, uint32_t> BpfFunctionLengths() {
  std::map<uint64_t, uint32_t> found;
  for (bpf_attr next = EmptyAttr(); Bpf(BPF_PROG_GET_NEXT_ID, next) == 0;
       next.start_id = next.next_id) {
    bpf_attr attr = EmptyAttr();
    attr.prog_id = next.next_id;
    const UniqueFd program(Bpf(BPF_PROG_GET_FD_BY_ID, attr));
    std::array<uint64_t, kMostFunctions> addresses{};
    std::array<uint32_t, kMostFunctions> lengths{};
    bpf_prog_info info{};
    info.nr_jited_ksyms = info.nr_jited_func_lens = kMostFunctions;
    info.jited_ksyms = reinterpret_cast<uintptr_t>(addresses.data());
    info.jited_func_lens = reinterpret_cast<uintptr_t>(lengths.data());
    attr = EmptyAttr();
    attr.info.bpf_fd = program.get();
    attr.info.info_len = sizeof info;
    attr.info.info = reinterpret_cast<uintptr_t>(&info);
    if (!program.valid() || Bpf(BPF_OBJ_GET_INFO_BY_FD, attr) != 0) continue;
    for (size_t i = 0; i < kMostFunctions && addresses[i] != 0; ++i)
      found[addresses[i]] = lengths[i];
  }
  return found;
}

}  // namespace profd
