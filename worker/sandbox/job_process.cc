#include "worker/sandbox/job_process.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <optional>

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/protocol.h"

namespace profd::worker {
namespace {

std::optional<Nanos> CpuTimeOf(pid_t pid) {
  clockid_t clock = 0;
  return clock_getcpuclockid(pid, &clock) == 0 ? ReadClock(clock) : std::nullopt;
}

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

}  // namespace

Status JobProcess::Send(std::string_view job, std::span<const int> fds, std::string_view argument,
                        const WorkerLimits& limits) {
  nice = limits.nice;
  JobHeader header{.argument_size = argument.size(),
                   .memory = limits.memory,
                   .cpu_seconds = static_cast<uint64_t>(limits.time / kSecond + 2),
                   .nice = nice,
                   .stays = place != nullptr};
  job.copy(header.name, sizeof header.name - 1);
  std::string request;
  PutRaw(request, header);
  return SendWithFds(data.get(), request, fds);
}

Result<std::string> JobProcess::Finish(std::string_view argument, const WorkerLimits& limits,
                                       Nanos deadline) {
  const Nanos began = MonotonicNow();
  Result<std::string> reply =
      ReceiveReply({data.get(), deadline, limits.cancel_fd},
                   {control.get(), deadline, limits.cancel_fd}, argument, limits.output);
  // A process that crashed has no clock any more, and must not be cheap for that.
  cpu_time = std::max(cpu_time, CpuTimeOf(pid).value_or(cpu_time + MonotonicNow() - began));
  if (reply.ok() && place) return reply;  // It has closed its files, so no mount can hold it.
  // Hanging up has the job killed, but a mount can keep it from dying. Such jobs cannot pile up
  // while each holds a thread.
  control.Reset();
  (void)Channel{data.get(), kNever, limits.cancel_fd}.Await(POLLHUP);
  return reply;
}

}  // namespace profd::worker
