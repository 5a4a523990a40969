// The daemon's side of the worker.
#include "worker/worker.h"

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

#include "base/bytes.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "worker/protocol.h"

namespace profd {
namespace worker {
namespace {

constexpr Nanos kStartLimit = 30 * kSecond;
constexpr Nanos kRetryDelay = kSecond;
constexpr Nanos kUnresponsiveAfter = 5 * kSecond;
constexpr size_t kLongestMessage = 1024;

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

// Transfers on a socket, up to a deadline.
struct Channel {
  int socket;
  Nanos deadline;
  int cancel_fd = -1;

  Status Await(short events) const {
    while (true) {
      const Nanos left = std::clamp<Nanos>(deadline - MonotonicNow(), 0, kMinute);
      pollfd polled[] = {{socket, events, 0}, {cancel_fd, POLLIN, 0}};
      poll(polled, 2, static_cast<int>((left + kMillisecond - 1) / kMillisecond));
      if (polled[1].revents != 0) return Error{Code::kCancelled, "it was cancelled"};
      if (polled[0].revents != 0) return {};
      if (left == 0) return Error{Code::kDeadlineExceeded, "it passed its time limit"};
    }
  }

  Status Send(std::string_view bytes) const {
    while (!bytes.empty()) {
      PROFD_TRY(Await(POLLOUT));
      const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) return Error{Code::kUnavailable, "it hung up"};
      if (sent > 0) bytes.remove_prefix(sent);
    }
    return {};
  }

  Status Receive(void* destination, size_t size) const {
    for (size_t done = 0; done < size;) {
      PROFD_TRY(Await(POLLIN));
      const ssize_t got =
          recv(socket, static_cast<char*>(destination) + done, size - done, MSG_DONTWAIT);
      if (got == 0 || (got < 0 && errno != EAGAIN)) return Error{Code::kUnavailable, "it hung up"};
      if (got > 0) done += got;
    }
    return {};
  }
};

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
    if (size <= 0) return Error{Code::kUnavailable, "it ended before it was ready"};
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

 private:
  pid_t pid_;
  UniqueFd socket_;
};

Error ExplainHangUp(const Channel& control) {
  int status = 0;
  if (!control.Receive(&status, sizeof status).ok()) {
    return {Code::kUnavailable, "the worker ended"};
  }
  if (!WIFSIGNALED(status)) {
    return {Code::kInternal, fmt::format("it crashed with status {}", WEXITSTATUS(status))};
  }
  // The OOM killer and a failed read are no fault of the file's contents.
  if (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGBUS) {
    return {Code::kUnavailable, fmt::format("it was ended by signal {}", WTERMSIG(status))};
  }
  return {Code::kInternal, fmt::format("it crashed with signal {}", WTERMSIG(status))};
}

Result<std::string> ReceiveReply(const Channel& data, const Channel& control,
                                 std::string_view argument, uint64_t limit) {
  const auto explained = [&](Status status) -> Status {
    if (status.ok() || status.error().code != Code::kUnavailable) return status;
    return ExplainHangUp(control);
  };
  PROFD_TRY(explained(data.Send(argument)));
  shutdown(data.socket, SHUT_WR);
  ReplyHeader reply;
  PROFD_TRY(explained(data.Receive(&reply, sizeof reply)));
  if (reply.failed != 0) {
    reply.size = std::min<uint64_t>(reply.size, kLongestMessage);
  } else if (reply.size > limit) {
    return Error{Code::kResourceExhausted,
                 fmt::format("its output passed the limit of {} bytes", limit)};
  }
  std::string body(reply.size, '\0');
  PROFD_TRY(explained(data.Receive(body.data(), body.size())));
  if (reply.failed == 0) return body;
  const bool known = reply.code <= static_cast<uint32_t>(Code::kCancelled);
  return Error{known ? static_cast<Code>(reply.code) : Code::kInternal, Printable(body)};
}

class ProcessWorker final : public Worker {
 public:
  ProcessWorker(UniqueFd program, std::unique_ptr<Server> server)
      : program_(std::move(program)), server_(std::move(server)) {}

  Result<std::string> Run(std::string_view job, std::span<const int> fds, std::string_view argument,
                          const WorkerLimits& limits) override {
    Result<std::string> result = RunOnce(job, fds, argument, limits);
    // A server that died with the job in its queue is no fault of the job.
    if (!result.ok() && result.error().code == Code::kUnavailable) {
      result = RunOnce(job, fds, argument, limits);
    }
    if (!result.ok()) return result.error().Within(fmt::format("worker job {}", job));
    return result;
  }

 private:
  Result<std::string> RunOnce(std::string_view job, std::span<const int> fds,
                              std::string_view argument, const WorkerLimits& limits) {
    JobHeader header{.argument_size = argument.size(),
                     .memory = limits.memory,
                     .cpu_seconds = static_cast<uint64_t>(limits.time / kSecond + 2),
                     .nice = limits.nice};
    job.copy(header.name, sizeof header.name - 1);
    std::string request;
    PutRaw(request, header);

    PROFD_ASSIGN(SocketPair control_pair, MakeSocketPair(SOCK_STREAM));
    PROFD_ASSIGN(SocketPair data_pair, MakeSocketPair(SOCK_STREAM));
    PROFD_TRY(SendWithFds(data_pair.ours.get(), request, fds));
    PROFD_ASSIGN(const pid_t server,
                 Submit(std::move(control_pair.theirs), std::move(data_pair.theirs)));

    const Nanos deadline = MonotonicNow() + limits.time;
    const Channel control{control_pair.ours.get(), deadline, limits.cancel_fd};
    int pid = 0;
    if (const Status forked = control.Receive(&pid, sizeof pid); !forked.ok()) {
      if (forked.error().code == Code::kDeadlineExceeded && limits.time >= kUnresponsiveAfter) {
        const std::lock_guard lock(mutex_);
        if (server_ && server_->pid() == server) server_.reset();
      }
      return forked.error();
    }
    Result<std::string> reply = ReceiveReply({data_pair.ours.get(), deadline, limits.cancel_fd},
                                             control, argument, limits.output);
    // Hanging up has the job killed, but a mount can keep it from dying. Such jobs cannot pile up
    // while each holds a thread.
    control_pair.ours.Reset();
    (void)Channel{data_pair.ours.get(), kNever, limits.cancel_fd}.Await(POLLHUP);
    return reply;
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
  std::unique_ptr<Server> server_;
  Nanos next_start_ = 0;
};

}  // namespace
}  // namespace worker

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
