#include "daemon/serve/grpc/command_watches.h"

#include <fmt/core.h>

#include "daemon/record/pipeline/recorder.h"
#include "daemon/serve/grpc/proc_tree.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {
namespace {

Status CheckLocal(const Caller& caller) {
  if (caller.local) return {};
  return Error{Code::kFailedPrecondition,
               "a command can be profiled only from the daemon's own host; run profctl there, "
               "without --host"};
}

}  // namespace

Status CommandWatches::Watch(Call& call, int32_t pid) {
  PROFD_TRY(CheckLocal(call.caller()));
  if (pid <= 0) return Error{Code::kInvalidArgument, "pid must be that of a waiting child"};
  const Quota::Ticket ticket = quota_.Take(kMaxWatchedCommands);
  if (!ticket) {
    return Error{Code::kResourceExhausted,
                 fmt::format("{} commands are being profiled already; try again when one has ended",
                             kMaxWatchedCommands)};
  }
  PROFD_ASSIGN(const int32_t host_pid, HostPidOf(call.caller().pid, pid));
  PROFD_ASSIGN(const std::shared_ptr<const CommandWatch> watch, recorder_.WatchCommand(host_pid));
  {
    const std::lock_guard lock(mutex_);
    watches_[watch->id()] = {call.caller().uid, watch};
  }
  v1::WatchCommandResponse response;
  response.set_id(watch->id());
  // Cancelling is how a client ends its watch, so it is no failure.
  if (call.Send(response).ok()) (void)WaitUntil(call, kNever);
  const std::lock_guard lock(mutex_);
  watches_.erase(watch->id());
  return {};
}

Result<std::shared_ptr<const CommandWatch>> CommandWatches::Find(const Caller& caller,
                                                                 uint64_t id) const {
  PROFD_TRY(CheckLocal(caller));
  const std::lock_guard lock(mutex_);
  const auto found = watches_.find(id);
  if (found != watches_.end() && found->second.uid == caller.uid) return found->second.watch;
  return Error{Code::kNotFound,
               fmt::format("command {} is not being watched: its WatchCommand call has ended, or "
                           "profd was restarted. Ask for the window by its times instead",
                           id)};
}

}  // namespace profd
