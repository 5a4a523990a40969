#include "client/held_child.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "client/exit_status.h"

namespace profd::client {
namespace {

// timeout(1) and sudo deliver one signal twice: to the process and to its group.
constexpr Nanos kSameInterrupt = 500 * kMillisecond;

// Only async-signal-safe calls, since the parent has threads.
[[noreturn]] void AwaitAndExec(const Signals& signals, int leash, char* const* argv,
                               bool stdout_to_stderr) {
  if (stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  signals.Restore();
  if (char go = 0; TEMP_FAILURE_RETRY(recv(leash, &go, 1, 0)) == 1) {
    execvp(argv[0], argv);
    const int error = errno;
    send(leash, &error, sizeof(error), MSG_NOSIGNAL);
  }
  _exit(kExitLauncherFailed);
}

}  // namespace

Result<std::unique_ptr<HeldChild>> HeldChild::Fork(Session& session,
                                                   const std::vector<std::string>& argv,
                                                   bool stdout_to_stderr) {
  std::vector<char*> words;
  for (const std::string& word : argv) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError("cannot create a socket pair");
  }
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  signal(SIGCHLD, SIG_DFL);  // If it came to us ignored, the child's status would be thrown away.
  const int pid = fork();
  if (pid < 0) return SystemError("cannot fork");
  if (pid == 0) {
    ours.Reset();
    AwaitAndExec(session.signals, theirs.get(), words.data(), stdout_to_stderr);
  }
  return std::unique_ptr<HeldChild>(new HeldChild(session, argv[0], pid, std::move(ours)));
}

HeldChild::HeldChild(Session& session, std::string program, int pid, UniqueFd leash)
    : session_(session), program_(std::move(program)), pid_(pid), leash_(std::move(leash)) {}

HeldChild::~HeldChild() {
  session_.signals.Intercept(nullptr);
  leash_.Reset();  // A child that still waits gives up.
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

Result<int> HeldChild::Run() {
  session_.signals.Intercept([this](const siginfo_t& info) { return OnSignal(info); });
  send(leash_.get(), "!", 1, MSG_NOSIGNAL);
  int exec_error = 0;
  TEMP_FAILURE_RETRY(recv(leash_.get(), &exec_error, sizeof(exec_error), 0));
  // It stays unreaped, so that its pid cannot pass to a process that we might then signal.
  siginfo_t end{};
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &end, WEXITED | WNOWAIT));
  ended_ = true;
  if (exec_error != 0) return SystemError("cannot run " + program_, exec_error);
  return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

bool HeldChild::OnSignal(const siginfo_t& info) {
  if (first_signal_ == 0) {
    first_signal_ = MonotonicNow();
    // What is typed at the terminal has gone to the whole process group already.
    const bool typed = info.si_code == SI_KERNEL && info.si_signo != SIGHUP;
    if (!typed || getpgid(pid_) != getpgrp()) kill(pid_, info.si_signo);
    session_.console.Note(
        "Interrupted; the snapshot follows. Interrupt again if this takes too long.");
    return true;
  }
  if (MonotonicNow() - first_signal_ < kSameInterrupt) return true;
  if (ended_) return false;
  kill(pid_, SIGKILL);
  return true;
}

}  // namespace profd::client
