// The worker's side: a fork server without privileges, and a sandboxed child for each job or
// series.
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <new>

#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/base/version.h"
#include "worker/sandbox/protocol.h"
#include "worker/sandbox/sandbox.h"
#include "worker/sandbox/worker.h"

namespace profd {
namespace worker {
namespace {

constexpr int kHighestPriority = -15;
constexpr Nanos kLongestAtRaisedPriority = 3 * kSecond;
constexpr int kPollWhileJobsRunMs = 500;

Result<std::string> ReceiveArgument(size_t size) {
  std::string argument(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(kChannelFd, &argument[done], size - done));
    if (got <= 0) return Error{Code::kCancelled, "the daemon left"};
    done += got;
  }
  return argument;
}

// Closes the job's files before it returns. `sandbox` is null once the process is in it.
Result<std::string> ReceiveAndRun(std::span<const WorkerJob> jobs, const Sandbox* sandbox,
                                  JobHeader& header) {
  PROFD_ASSIGN(const std::vector<UniqueFd> owned,
               ReceiveWithFds(kChannelFd, {reinterpret_cast<char*>(&header), sizeof header}));
  std::vector<int> files(owned.size());
  std::ranges::transform(owned, files.begin(), &UniqueFd::get);
  PROFD_ASSIGN(const std::string argument, ReceiveArgument(header.argument_size));
  if (sandbox != nullptr) PROFD_TRY(sandbox->Enter(header, files));
  setpriority(PRIO_PROCESS, 0, static_cast<int>(header.nice));  // Fails only if already nicer.

  const std::string_view name = header.name;
  const auto job = std::ranges::find(jobs, name, &WorkerJob::name);
  if (job == jobs.end()) return Error{Code::kUnimplemented, "the worker has no such job"};
  try {
    return job->run(files, argument);
  } catch (const std::bad_alloc&) {
    return Error{Code::kResourceExhausted, "it passed its memory limit"};
  }
}

Status SendReply(const Result<std::string>& result) {
  constexpr size_t kFirstPiece = 16 * kKiB;  // With the header, so that the daemon wakes once.
  const std::string_view body = result.ok() ? *result : result.error().message;
  const std::string_view first = body.substr(0, kFirstPiece);
  std::string header;
  PutRaw(header, ReplyHeader{body.size(), !result.ok(),
                             result.ok() ? 0 : static_cast<uint32_t>(result.error().code)});
  PROFD_TRY(WriteAll(kChannelFd, header.append(first)));
  return WriteAll(kChannelFd, body.substr(first.size()));
}

[[noreturn]] void BecomeJob(int data, pid_t server, std::span<const WorkerJob> jobs,
                            const Sandbox& sandbox) {
  prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  if (getppid() != server || dup2(data, kChannelFd) < 0) _exit(1);
  closefrom(kChannelFd + 1);

  for (const Sandbox* to_enter = &sandbox;; to_enter = nullptr) {
    JobHeader header;
    const Result<std::string> result = ReceiveAndRun(jobs, to_enter, header);
    if (!SendReply(result).ok()) _exit(1);
    // After its last job it waits to be killed, so that the daemon can read its CPU clock.
    const bool last = !result.ok() || header.stays == 0;
    pollfd next{kChannelFd, POLLIN, 0};
    if (poll(&next, 1, last ? -1 : kReusableFor / kMillisecond) != 1 || last) _exit(0);
  }
}

void Tell(int control, int value) { send(control, &value, sizeof value, MSG_NOSIGNAL); }

class ForkServer {
 public:
  ForkServer(std::span<const WorkerJob> jobs, Sandbox sandbox, UniqueFd child_signals)
      : jobs_(jobs), sandbox_(std::move(sandbox)), child_signals_(std::move(child_signals)) {}

  // Returns when the daemon is gone.
  void Serve() {
    while (true) {
      std::vector<pollfd> polled = {{kChannelFd, POLLIN, 0}, {child_signals_.get(), POLLIN, 0}};
      for (const Child& child : children_) polled.push_back({child.control.get(), POLLIN, 0});
      if (poll(polled.data(), polled.size(), children_.empty() ? -1 : kPollWhileJobsRunMs) < 0) {
        continue;
      }
      DemoteLongJobs();
      for (size_t i = 0; i < children_.size(); ++i) {
        if (polled[i + 2].revents == 0) continue;
        kill(children_[i].pid, SIGKILL);
        children_[i].control.Reset();
      }
      if (polled[1].revents != 0) Reap();
      if (polled[0].revents != 0 && !Accept()) return;
    }
  }

 private:
  struct Child {
    pid_t pid;
    UniqueFd control;
    Nanos started = MonotonicNow();
  };

  void DemoteLongJobs() const {
    for (const Child& child : children_) {
      // This fails, as it should, for a job that is nicer already.
      if (MonotonicNow() - child.started > kLongestAtRaisedPriority) {
        setpriority(PRIO_PROCESS, child.pid, 0);
      }
    }
  }

  bool Accept() {
    char byte = 0;
    auto sockets = ReceiveWithFds(kChannelFd, {&byte, 1});
    if (!sockets.ok()) return false;
    if (sockets->size() != 2) return true;
    const pid_t server = getpid();
    const pid_t pid = fork();
    if (pid == 0) BecomeJob((*sockets)[1].get(), server, jobs_, sandbox_);
    if (pid < 0) return true;
    Tell((*sockets)[0].get(), pid);
    children_.push_back({pid, std::move((*sockets)[0])});
    return true;
  }

  void Reap() {
    signalfd_siginfo signal{};
    if (read(child_signals_.get(), &signal, sizeof signal) < 0) return;
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto child = std::ranges::find(children_, pid, &Child::pid);
      if (child == children_.end()) continue;
      if (child->control.valid()) Tell(child->control.get(), status);
      children_.erase(child);
    }
  }

  std::span<const WorkerJob> jobs_;
  Sandbox sandbox_;
  UniqueFd child_signals_;
  std::vector<Child> children_;
};

Result<ForkServer> SetUp(std::span<const WorkerJob> jobs) {
  prctl(PR_SET_NAME, kProcessName, 0, 0, 0);
  closefrom(kChannelFd + 1);
  if (chdir("/") != 0) return SystemError("cannot leave the working directory");

  // Without privileges, a job can only lower the priority that it inherits.
  setpriority(PRIO_PROCESS, 0, kHighestPriority);
  // On a struggling host the worker goes before the daemon does.
  if (const auto score = OpenFile("/proc/self/oom_score_adj", O_WRONLY); score.ok()) {
    (void)WriteAll(score->get(), "500");
  }
  // A job is soon over, so it keeps what it frees instead of faulting in new pages.
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
  PROFD_TRY(DropPrivileges());
  PROFD_ASSIGN(Sandbox sandbox, Sandbox::Prepare());

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  UniqueFd child_signals(signalfd(-1, &signals, SFD_NONBLOCK));
  if (!child_signals.valid()) return SystemError("cannot create a signalfd");
  return ForkServer(jobs, std::move(sandbox), std::move(child_signals));
}

}  // namespace
}  // namespace worker

bool IsWorkerInvocation(int argc, char** argv) {
  return argc == 2 && std::strcmp(argv[1], worker::kInvocationFlag) == 0;
}

int WorkerMain(std::span<const WorkerJob> jobs) {
  Result<worker::ForkServer> server = worker::SetUp(jobs);
  const std::string greeting =
      server.ok() ? std::string(worker::kReady).append(Version()) : server.error().message;
  const bool serving = worker::SendWithFds(worker::kChannelFd, greeting, {}).ok() && server.ok();
  if (serving) server->Serve();
  // Exit handlers are skipped: LeakSanitizer's cannot run in a process that is not dumpable.
  _exit(serving ? 0 : 1);
}

}  // namespace profd
