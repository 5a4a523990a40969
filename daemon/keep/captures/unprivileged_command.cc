#include "daemon/keep/captures/unprivileged_command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "lib/base/text.h"
#include "lib/base/unique_fd.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kOutputKept = 400;
constexpr Nanos kGraceAfterTerm = 2 * kSecond;
constexpr int kReportFd = 3;

struct Pipe {
  UniqueFd reader;
  UniqueFd writer;
};

// What the child says if it does not get as far as the program.
struct ChildFailure {
  enum Step { kBecomeUser, kExec } step;
  int number;
};

Result<Pipe> MakePipe() {
  int fds[2];
  if (pipe2(fds, O_CLOEXEC) != 0) return SystemError("cannot create a pipe");
  Pipe pipe{UniqueFd(fds[0]), UniqueFd(fds[1])};
  fcntl(pipe.reader.get(), F_SETFL, O_NONBLOCK);
  return pipe;
}

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// This function and the next two run between fork and exec, so they must not allocate or lock.
void ShedInheritance(int output, int report) {
  setsid();
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  // The service is shielded from the OOM killer, and may lock any amount of memory.
  const int score = open("/proc/self/oom_score_adj", O_WRONLY);
  std::ignore = write(score, "0", 1);
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_cur, 8 * kMiB);
  setrlimit(RLIMIT_MEMLOCK, &limit);

  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  dup2(report, kReportFd);
  fcntl(kReportFd, F_SETFD, FD_CLOEXEC);
  if (close_range(kReportFd + 1, ~0U, 0) != 0) {  // Before Linux 5.9.
    getrlimit(RLIMIT_NOFILE, &limit);
    const int open_limit = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1 << 20));
    for (int fd = kReportFd + 1; fd < open_limit; ++fd) close(fd);
  }
}

bool BecomeUser(const Account& account) {
  if (account.uid != geteuid() && (setgroups(account.groups.size(), account.groups.data()) != 0 ||
                                   setresgid(account.gid, account.gid, account.gid) != 0 ||
                                   setresuid(account.uid, account.uid, account.uid) != 0)) {
    return false;
  }
  // A daemon that is not root has its capabilities in the ambient set, which exec would pass on.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  return (account.uid == 0 || syscall(SYS_capset, &header, none) == 0) &&
         prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
         chdir("/") == 0;
}

[[noreturn]] void ExecAs(const Account& account, char* const* argv, char* const* environment) {
  ChildFailure failure{ChildFailure::kBecomeUser, 0};
  if (BecomeUser(account)) {
    failure.step = ChildFailure::kExec;
    execvpe(argv[0], argv, environment);
  }
  failure.number = errno;
  std::ignore = write(kReportFd, &failure, sizeof failure);
  _exit(127);
}

// Reads a bounded amount, so that a program that never stops writing still meets its time limit.
void ReadOutput(UniqueFd& output, std::string& tail) {
  std::array<char, 65536> chunk;
  const ssize_t count = read(output.get(), chunk.data(), chunk.size());
  if (count == 0) output.Reset();
  if (count > 0) tail.append(chunk.data(), count);
  if (tail.size() > kOutputKept) tail.erase(0, tail.size() - kOutputKept);
}

// Leaves the child unreaped, which keeps its group's number from being reused.
bool AwaitExit(pid_t pid, Nanos deadline, const std::function<bool()>& cancelled, UniqueFd& output,
               std::string& tail) {
  while (true) {
    siginfo_t info{};
    const bool exited =
        waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
    ReadOutput(output, tail);
    if (exited) return true;
    if (MonotonicNow() > deadline || (cancelled && cancelled())) return false;
    pollfd polled{output.get(), POLLIN, 0};
    poll(&polled, 1, 50);
  }
}

std::string WithOutput(std::string message, std::string_view tail) {
  const char* separator = ": ";
  for (const std::string_view line : Split(Trim(tail), '\n')) {
    message += std::exchange(separator, " | ") + Printable(Trim(line));
  }
  return message;
}

}  // namespace

Status RunUnprivileged(const Command& command, const Account& account) {
  const char* path = std::getenv("PATH");
  std::vector<std::string> variables = command.environment;
  variables.insert(variables.end(),
                   {std::string("PATH=") + (path != nullptr ? path : "/usr/bin:/bin"),
                    "HOME=" + account.home, "USER=" + account.name, "LANG=C.UTF-8"});
  const std::vector<char*> argv = Pointers(command.argv);
  const std::vector<char*> environment = Pointers(variables);
  PROFD_ASSIGN(Pipe output, MakePipe());
  PROFD_ASSIGN(Pipe report, MakePipe());

  const int nice = getpriority(PRIO_PROCESS, 0);
  const pid_t pid = fork();
  if (pid < 0) return SystemError("cannot start a process");
  if (pid == 0) {
    setpriority(PRIO_PROCESS, 0, nice);  // A fork during a loan from PriorityLender resets it.
    ShedInheritance(output.writer.get(), report.writer.get());
    ExecAs(account, argv.data(), environment.data());
  }
  output.writer.Reset();
  report.writer.Reset();

  std::string tail;
  const bool in_time =
      AwaitExit(pid, MonotonicNow() + command.time_limit, command.cancelled, output.reader, tail);
  if (!in_time) {
    kill(-pid, SIGTERM);
    AwaitExit(pid, MonotonicNow() + kGraceAfterTerm, {}, output.reader, tail);
    kill(pid, SIGKILL);  // It may not have its own group yet.
  }
  kill(-pid, SIGKILL);
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) return SystemError("cannot wait for it");

  if (ChildFailure failure{}; read(report.reader.get(), &failure, sizeof failure) > 0) {
    const bool exec = failure.step == ChildFailure::kExec;
    Error error = SystemError(exec ? fmt::format("cannot run {} as {}", argv[0], account.name)
                                   : "cannot become " + account.name,
                              failure.number);
    if (!exec) error.message += "; give profd CAP_SETUID and CAP_SETGID";
    return error;
  }
  if (!in_time) {
    return Error{Code::kDeadlineExceeded,
                 WithOutput(fmt::format("timed out after {} (captures.command_timeout)",
                                        FormatDuration(command.time_limit)),
                            tail)};
  }
  if (status == 0) return {};
  return Error{Code::kInternal,
               WithOutput(WIFEXITED(status) ? fmt::format("exit status {}", WEXITSTATUS(status))
                                            : fmt::format("killed by signal {}", WTERMSIG(status)),
                          tail)};
}

}  // namespace profd
