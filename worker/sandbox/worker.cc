// The daemon's side of the worker.
#include "worker/sandbox/worker.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/cpu_budget.h"
#include "worker/sandbox/job_series.h"
#include "worker/sandbox/protocol.h"

namespace profd {
namespace worker {
namespace {

constexpr Nanos kStartLimit = 30 * kSecond;
constexpr Nanos kRetryDelay = kSecond;
constexpr Nanos kUnresponsiveAfter = 5 * kSecond;
constexpr Nanos kMostOverhead = 3 * kMillisecond;

struct SocketPair {
  UniqueFd ours;
  UniqueFd theirs;
};

Result<SocketPair> MakeSocketPair(int type) {
  int fds[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds) != 0) {
    return SystemError("cannot create a socket for the worker");
  }
  return SocketPair{UniqueFd(fds[0]), UniqueFd(fds[1])};
}

// The daemon's environment may hold secrets, so only what the program needs to start goes along.
std::vector<char*> WorkerEnvironment() {
  // Or each job would look up anew the functions that libraries call.
  std::vector<char*> kept = {const_cast<char*>("LD_BIND_NOW=1")};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    for (const char* name :
         {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "TSAN_OPTIONS=", "PROFD_SANITIZER_LOG="}) {
      if (std::string_view(*entry).starts_with(name)) kept.push_back(*entry);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

Result<UniqueFd> OpenProgram(const std::string& path) {
  PROFD_ASSIGN(const UniqueFd opened, OpenFile(path, O_PATH));
  // Above the numbers that Spawn gives to other files.
  UniqueFd program(fcntl(opened.get(), F_DUPFD_CLOEXEC, kChannelFd + 1));
  if (!program.valid()) return SystemError("cannot keep it open");
  return program;
}

Result<pid_t> Spawn(int program, int channel) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel, kChannelFd);
  for (const int fd : {0, 1, 2}) {
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  // Out of Ctrl-C's reach, but not in a session of its own, where autogroups would void `nice`.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  char* argv[] = {const_cast<char*>(kProcessName), const_cast<char*>(kInvocationFlag), nullptr};
  pid_t pid = 0;
  const std::string path = fmt::format("/proc/self/fd/{}", program);
  const int error =
      posix_spawn(&pid, path.c_str(), &actions, &attributes, argv, WorkerEnvironment().data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("cannot run it", error);
  return pid;
}

// One run of the fork server.
class Server {
 public:
  Server(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}
  Server(const Server&) = delete;
  ~Server() {
    socket_.Reset();  // Enough by itself, where we may not signal another user.
    kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }

  static Result<std::unique_ptr<Server>> Start(int program) {
    PROFD_ASSIGN(SocketPair pair, MakeSocketPair(SOCK_SEQPACKET));
    PROFD_ASSIGN(const pid_t pid, Spawn(program, pair.theirs.get()));
    pair.theirs.Reset();
    auto server = std::make_unique<Server>(pid, std::move(pair.ours));
    PROFD_TRY(Channel{server->socket(), MonotonicNow() + kStartLimit}.Await(POLLIN));
    std::string greeting(kLongestMessage, '\0');
    const ssize_t size = recv(server->socket(), greeting.data(), greeting.size(), MSG_DONTWAIT);
    if (size <= 0) {
      return Error{Code::kUnavailable,
                   "it ended before it was ready; run it by hand to see if it lacks a library"};
    }
    greeting.resize(size);
    if (!greeting.starts_with(kReady)) return Error{Code::kFailedPrecondition, Printable(greeting)};
    if (const std::string version = greeting.substr(kReady.size()); version != Version()) {
      return Error{Code::kFailedPrecondition,
                   fmt::format("its version is {}, not {}; install it together with profd",
                               Printable(version), Version())};
    }
    return server;
  }

  pid_t pid() const { return pid_; }
  int socket() const { return socket_.get(); }

  // The cost of forks and exits, which a job's own clock does not show. Only a little at a time,
  // since the excess may also be a job that has just ended and is about to be counted.
  Nanos TakeUncounted(Nanos job_cpu_time) {
    counted_ += job_cpu_time;
    const Nanos uncounted = std::clamp<Nanos>(CpuTime() - counted_, 0, kMostOverhead);
    counted_ += uncounted;
    return uncounted;
  }

 private:
  // With that of the jobs that it has reaped.
  Nanos CpuTime() const {
    constexpr size_t kFirstTime = 13;  // Its name has no space.
    const std::string stat = ReadFile(fmt::format("/proc/{}/stat", pid_)).value_or("");
    const auto fields = Split(stat, ' ');
    Nanos ticks = 0;
    for (size_t i = kFirstTime; i < std::min(kFirstTime + 4, fields.size()); ++i) {
      ticks += ParseInteger<Nanos>(fields[i]).value_or(0);
    }
    return ticks * (kSecond / sysconf(_SC_CLK_TCK));
  }

  Nanos counted_ = 0;
  pid_t pid_;
  UniqueFd socket_;
};

class ProcessWorker final : public Worker {
 public:
  ProcessWorker(UniqueFd program, std::unique_ptr<Server> server)
      : program_(std::move(program)), server_(std::move(server)) {}

  Result<std::string> Run(std::string_view job, std::span<const int> fds, std::string_view argument,
                          const WorkerLimits& limits) override {
    Call call{job, fds, argument, limits};
    std::optional<JobProcess> process = limits.turn ? limits.turn->Begin() : std::nullopt;
    const Nanos began = MonotonicNow();
    Result<std::string> result = RunInKept(process, call);
    Nanos cpu_time = process ? process->TakeCpuTime() : 0;
    if (process) call.limits.time = std::max<Nanos>(limits.time - (MonotonicNow() - began), 0);
    // A server that died with the job in its queue is no fault of the job.
    for (int tries = 0; tries < 2 && !result.ok() && result.error().code == Code::kUnavailable;
         ++tries) {
      result = RunInNew(process.emplace(), call);
      cpu_time += process->TakeCpuTime();
    }
    AddThreadCost(cpu_time + Overhead(cpu_time));
    if (!result.ok() || !process || !process->place || !process->young()) process.reset();
    if (limits.turn) limits.turn->End(std::move(process));
    if (!result.ok()) return result.error().Within(fmt::format("worker job {}", job));
    return result;
  }

 private:
  struct Call {
    std::string_view job;
    std::span<const int> fds;
    std::string_view argument;
    WorkerLimits limits;
  };

  // kUnavailable if it takes a new process.
  static Result<std::string> RunInKept(std::optional<JobProcess>& process, const Call& call) {
    const Error unsuited{Code::kUnavailable, ""};
    const auto& [job, fds, argument, limits] = call;
    // A process cannot raise its priority, and loses it with age.
    if (!process || !process->young() || process->nice > limits.nice ||
        process->memory > limits.memory || !process->Send(job, fds, argument, limits).ok()) {
      return unsuited;
    }
    Result<std::string> reply = process->Finish(argument, limits, MonotonicNow() + limits.time);
    if (reply.ok()) return reply;
    // Other failures may be due to the first job's limits, or to what it left behind.
    const Code code = reply.error().code;
    return code == Code::kDeadlineExceeded || code == Code::kCancelled ? reply.error() : unsuited;
  }

  Result<std::string> RunInNew(JobProcess& process, const Call& call) {
    const auto& [job, fds, argument, limits] = call;
    PROFD_ASSIGN(SocketPair control, MakeSocketPair(SOCK_STREAM));
    PROFD_ASSIGN(SocketPair data, MakeSocketPair(SOCK_STREAM));
    process.control = std::move(control.ours);
    process.data = std::move(data.ours);
    process.memory = limits.memory;
    if (limits.turn) process.place = TakePlace();
    PROFD_TRY(process.Send(job, fds, argument, limits));
    PROFD_ASSIGN(const pid_t server, Submit(std::move(control.theirs), std::move(data.theirs)));

    const Nanos deadline = MonotonicNow() + limits.time;
    const Status forked = Channel{process.control.get(), deadline, limits.cancel_fd}.Receive(
        &process.pid, sizeof process.pid);
    if (forked.ok()) return process.Finish(argument, limits, deadline);
    if (forked.error().code == Code::kDeadlineExceeded && limits.time >= kUnresponsiveAfter) {
      const std::lock_guard lock(mutex_);
      if (server_ && server_->pid() == server) server_.reset();
    }
    return forked.error();
  }

  Nanos Overhead(Nanos job_cpu_time) {
    const std::lock_guard lock(mutex_);
    return server_ ? server_->TakeUncounted(job_cpu_time) : 0;
  }

  // Null if there is none left. A series that waits in a queue does not keep its place for long.
  std::shared_ptr<void> TakePlace() {
    const Nanos now = MonotonicNow();
    const std::lock_guard lock(mutex_);
    std::erase_if(places_, [now](const std::weak_ptr<Nanos>& place) {
      const std::shared_ptr<Nanos> taken = place.lock();
      return !taken || now - *taken > kReusableFor;
    });
    if (std::ssize(places_) >= kMostKeptProcesses) return nullptr;
    const auto place = std::make_shared<Nanos>(now);
    places_.push_back(place);
    return place;
  }

  // Returns the pid of the server that took the job.
  Result<pid_t> Submit(UniqueFd control, UniqueFd data) {
    const int sockets[] = {control.get(), data.get()};
    const std::lock_guard lock(mutex_);
    if (server_ && SendWithFds(server_->socket(), "j", sockets).ok()) return server_->pid();

    server_.reset();
    if (MonotonicNow() < next_start_) return Error{Code::kUnavailable, "the worker is down"};
    Log(LogLevel::kWarning, "the worker ended or stopped answering; starting another");
    auto started = Server::Start(program_.get());
    if (!started.ok()) {
      next_start_ = MonotonicNow() + kRetryDelay;
      return Error{Code::kUnavailable, "cannot restart the worker: " + started.error().message};
    }
    server_ = *std::move(started);
    PROFD_TRY(SendWithFds(server_->socket(), "j", sockets));
    return server_->pid();
  }

  const UniqueFd program_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Nanos>> places_;  // When each was taken.
  std::unique_ptr<Server> server_;
  Nanos next_start_ = 0;
};

}  // namespace
}  // namespace worker

Worker::Worker() : budget_(std::make_shared<CpuBudget>()) {}

Result<std::string> InstalledWorker() {
  std::error_code failure;
  const auto self = std::filesystem::read_symlink("/proc/self/exe", failure);
  if (failure) return SystemError("cannot read /proc/self/exe", failure.value());
  return (self.parent_path() / worker::kProcessName).string();
}

Result<std::unique_ptr<Worker>> Worker::Start(const std::string& program) {
  Result<UniqueFd> opened = worker::OpenProgram(program);
  if (!opened.ok()) {
    Error error = opened.error().Within("cannot start the worker");
    error.message += "; install it beside profd";
    return error;
  }
  auto server = worker::Server::Start(opened->get());
  if (!server.ok()) return server.error().Within("cannot start the worker " + program);
  return std::make_unique<worker::ProcessWorker>(*std::move(opened), *std::move(server));
}

}  // namespace profd
