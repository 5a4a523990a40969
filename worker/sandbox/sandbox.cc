#include "worker/sandbox/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstring>
#include <memory>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd::worker {
namespace {

// What a parser, the allocator and the sanitizers need. Names that an architecture lacks are
// skipped.
constexpr const char* kAllowedCalls =
    "read readv pread64 lseek fstat fadvise64 write writev close dup brk mmap munmap mremap "
    "mprotect madvise futex sched_yield getpid gettid getrandom clock_gettime gettimeofday "
    "nanosleep clock_nanosleep restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn "
#ifdef __SANITIZE_ADDRESS__
    "pipe pipe2 "  // How UBSan finds out whether an object's memory can be read.
#endif
    "poll ppoll sigaltstack exit exit_group";

Result<std::vector<sock_filter>> CompileFilter() {
  // An error rather than death, since libraries probe for optional files.
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  if (!filter) return Error{Code::kInternal, "cannot create a seccomp filter"};
  // As a binary tree, since the kernel runs the filter for every call number whenever a job
  // installs it.
  seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2);
  for (const std::string_view name : Split(kAllowedCalls, ' ')) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (call >= 0) seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 0, nullptr);
  }
  const auto allow_if = [&](int call, scmp_arg_cmp condition) {
    seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 1, &condition);
  };
  // This is how glibc spells fstat.
  allow_if(SCMP_SYS(newfstatat), {3, SCMP_CMP_EQ, AT_EMPTY_PATH, 0});
  for (const unsigned command : {F_GETFD, F_GETFL, F_DUPFD_CLOEXEC}) {
    allow_if(SCMP_SYS(fcntl), {1, SCMP_CMP_EQ, command, 0});
  }

  // For the next job of a series: its files, and a lower priority.
  allow_if(SCMP_SYS(recvmsg), {0, SCMP_CMP_EQ, kChannelFd, 0});
  const scmp_arg_cmp itself[] = {{0, SCMP_CMP_EQ, PRIO_PROCESS, 0}, {1, SCMP_CMP_EQ, 0, 0}};
  seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(setpriority), 2, itself);

  const UniqueFd program(memfd_create("filter", MFD_CLOEXEC));
  if (!program.valid()) return SystemError("cannot create a memfd");
  if (const int error = seccomp_export_bpf(filter.get(), program.get()); error < 0) {
    return SystemError("cannot compile the seccomp filter", -error);
  }
  lseek(program.get(), 0, SEEK_SET);
  PROFD_ASSIGN(const std::string bytes, ReadAll(program.get()));
  std::vector<sock_filter> instructions(bytes.size() / sizeof(sock_filter));
  std::memcpy(instructions.data(), bytes.data(), instructions.size() * sizeof(sock_filter));
  return instructions;
}

Status Lower(decltype(RLIMIT_AS) resource, uint64_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_max, value);
  if (setrlimit(resource, &limit) != 0) return SystemError("cannot limit the job");
  return {};
}

}  // namespace

Status DropPrivileges() {
  // Emptying the bounding set takes CAP_SETPCAP; without that, no_new_privs makes it moot.
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;) ++capability;

  const bool left_groups = setgroups(0, nullptr) == 0;
  const bool became_nobody = left_groups && setresgid(kNobody, kNobody, kNobody) == 0 &&
                             setresuid(kNobody, kNobody, kNobody) == 0;
  if (!became_nobody && (getuid() == 0 || geteuid() == 0)) {
    Error error = SystemError("cannot become user 65534");
    error.message += "; give profd CAP_SETUID and CAP_SETGID";
    return error;
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  if (syscall(SYS_capset, &header, none) != 0) return SystemError("cannot drop capabilities");
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0) {
    return SystemError("cannot give up privileges");
  }
  return {};
}

Result<Sandbox> Sandbox::Prepare() {
  Sandbox sandbox;
  PROFD_ASSIGN(sandbox.filter_, CompileFilter());
  PROFD_ASSIGN(const std::string statm, ReadFile("/proc/self/statm"));
  std::string_view fields = statm;
  sandbox.mapped_bytes_ = ParseInteger<uint64_t>(TakeWord(fields)).value_or(0) * getpagesize();
  return sandbox;
}

Status Sandbox::Enter(const JobHeader& job, std::span<const int> files) const {
  // Mapping a file costs address space but no memory.
  uint64_t address_space = mapped_bytes_ + job.memory;
  for (const int file : files) {
    struct stat status{};
    if (fstat(file, &status) == 0) address_space += status.st_size;
  }
  PROFD_TRY(Lower(RLIMIT_AS, address_space));
  PROFD_TRY(Lower(RLIMIT_CPU, job.cpu_seconds));
  PROFD_TRY(Lower(RLIMIT_CORE, 0));
  PROFD_TRY(Lower(RLIMIT_FSIZE, 0));
  PROFD_TRY(Lower(RLIMIT_NOFILE, 64));
  PROFD_TRY(Lower(RLIMIT_NICE, 0));

  const sock_fprog program{static_cast<unsigned short>(filter_.size()),
                           const_cast<sock_filter*>(filter_.data())};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) != 0) {
    return SystemError("cannot install the seccomp filter");
  }
  return {};
}

}  // namespace profd::worker
