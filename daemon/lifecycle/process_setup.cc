#include "daemon/lifecycle/process_setup.h"

#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <span>

#include "daemon/base/isolated_cpus.h"
#include "daemon/lifecycle/control_signals.h"
#include "lib/base/cpu_list.h"
#include "lib/base/file.h"
#include "lib/base/grpc_setup.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

// The daemon's memory holds other processes' stacks.
void ForbidCoreDumps() {
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

// Each CPU takes a descriptor for each event, and the usual soft limit is 1,024.
void RaiseDescriptorLimit() {
  constexpr rlim_t kWanted = 65536;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kWanted));
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Otherwise the first file opened would become stderr, and receive the log.
void FillStandardDescriptors() {
  int fd = -1;
  do fd = open("/dev/null", O_RDWR);
  while (fd >= 0 && fd <= STDERR_FILENO);
  if (fd >= 0) close(fd);
}

void ResetSignals() {
  const sigset_t blocked = ControlSignals();
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  signal(SIGCHLD, SIG_DFL);
  // The write fails instead. Unlike SIG_IGN, a handler does not pass to the programs we start.
  for (const int number : {SIGPIPE, SIGXFSZ}) signal(number, [](int) {});
}

// Where they are always on, each thread's stack and arena would take 2 MiB.
void UseHugePagesOnlyOnRequest() {
  constexpr unsigned long kExceptAdvised = 2;  // Linux 6.18.
  const std::string mode = ReadFile("/sys/kernel/mm/transparent_hugepage/enabled").value_or("");
  if (Contains(mode, "[madvise]")) return;
  if (prctl(PR_SET_THP_DISABLE, 1, kExceptAdvised, 0, 0) != 0)
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

// The scheduler would use a nohz_full CPU like any other, and the recording thread preempts what
// runs there. Every later thread and worker inherits this.
void KeepOffIsolatedCpus() {
  const std::vector<int> isolated = IsolatedCpus::Read({}).all();
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> allowed{};
  if (isolated.empty() || sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return;
  for (const int cpu : isolated) CPU_CLR_S(cpu, sizeof allowed, allowed.data());
  // This fails if none is left, and then profd was put there on purpose.
  sched_setaffinity(0, sizeof allowed, allowed.data());
}

// The program itself has no name.
bool RecordingThreadUses(std::string_view object) {
  return object.empty() ||
         StartsWithAny(BaseName(object),
                       {"ld-", "libc.", "libm.", "libstdc++.", "libgcc_s.", "libabsl_strings.",
                        "libbpf.", "libfmt.", "libicuuc.", "libzstd."});
}

// A library's pages are charged to whichever cgroup read them first, so the service's MemoryMin
// does not protect them, and a host that is out of memory would evict them again and again. The
// recording thread must not wait for the disk even once, so what it uses is read in now. Other
// code is locked once it has been used. Nothing is locked unless the limit allows.
void KeepCodeInMemory() {
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
        const bool whole = RecordingThreadUses(object->dlpi_name);
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (!whole && (segment.p_flags & PF_W) != 0)) continue;
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          mlock2(reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr), segment.p_filesz,
                 whole ? 0 : MLOCK_ONFAULT);
        }
        return 0;
      },
      nullptr);
}

}  // namespace

void SetUpProcess() {
  KeepCodeInMemory();
  KeepOffIsolatedCpus();
  ForbidCoreDumps();
  RaiseDescriptorLimit();
  FillStandardDescriptors();
  ResetSignals();
  umask(0077);
  // Setting these stops glibc from raising them, after which it would keep megabytes a thread.
  mallopt(M_MMAP_THRESHOLD, 512 * kKiB);
  mallopt(M_TRIM_THRESHOLD, 512 * kKiB);
  // An arena has a plain lock, so no other thread may allocate from the recording thread's. glibc
  // has threads share once there are eight arenas a CPU.
  mallopt(M_ARENA_MAX, 4096);
  UseHugePagesOnlyOnRequest();
  SetUpGrpc();
}

}  // namespace profd
