#include "daemon/serve/grpc/open_window.h"

#include <algorithm>

#include "daemon/keep/captures/capture_service.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/record/pipeline/recorder.h"
#include "lib/base/log.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

// Returns once all that happened before `end` can be found.
Status AwaitRecording(Backend& backend, const Call& call, Nanos end) {
  const Nanos wait = end - MonotonicNow();
  if (wait > kLongestWait) {
    return Error{
        Code::kInvalidArgument,
        fmt::format("the window ends at {}, in {}, and a call waits for at most {}. Ask once it "
                    "is over, or have the daemon keep it, with --keep",
                    FormatWallTime(WallNow() + wait), FormatDuration(wait),
                    FormatDuration(kLongestWait))};
  }
  if (wait > 0) {
    PROFD_ASSIGN(const Quota::Ticket ticket, AdmitWaiter(backend));
    PROFD_TRY(WaitUntil(call, end));
  }
  // What is sealed is worth having even so, and the coverage declares the rest.
  if (const Status flushed = backend.recorder.Flush(std::max<Nanos>(end, 0)); !flushed.ok()) {
    Log(LogLevel::kWarning, "a window may lack its last seconds: {}", flushed.error().message);
  }
  return {};
}

// With the moment of the request.
Result<std::pair<WindowSpec, Now>> AwaitTimes(Backend& backend, const Call& call,
                                              const v1::Window& request) {
  const Now now{MonotonicNow(), WallNow()};
  PROFD_ASSIGN(const WindowSpec spec, FromProto(request));
  PROFD_ASSIGN(const Nanos end, Timeline::EndOf(spec, now));
  PROFD_TRY(AwaitRecording(backend, call, end));
  return std::pair(spec, now);
}

Result<Window> OpenTimes(Backend& backend, const Call& call, const v1::Window& request) {
  PROFD_ASSIGN(const auto times, AwaitTimes(backend, call, request));
  return backend.timeline.Open(times.first, times.second);
}

Result<Window> OpenCommand(Backend& backend, const Call& call, const v1::Window& request,
                           Filter& filter) {
  if (request.has_last() || request.has_since() || request.has_until() || request.boot() != 0) {
    return Error{Code::kInvalidArgument,
                 "a command's window takes none of \"last\", \"since\", \"until\" and \"boot\""};
  }
  const v1::CommandWindow& command = request.command();
  PROFD_ASSIGN(const Nanos delay, FromProto(command.delay(), "window.command.delay"));
  PROFD_ASSIGN(const Nanos after, FromProto(request.after(), "window.after"));
  PROFD_ASSIGN(const auto watch, backend.commands.Find(call.caller(), command.id()));

  const Nanos now = MonotonicNow();
  PROFD_TRY(backend.recorder.Flush(now));
  const CommandWatch::Times times = watch->times();
  if (!times.exec) {
    return Error{Code::kFailedPrecondition,
                 "the command's exec was not recorded: it has not started, or tracking records "
                 "were lost (see `profctl status`)"};
  }
  const Nanos end = std::max(times.exit.value_or(now), *times.exec + 1) + after;
  if (delay >= end - *times.exec) {
    return Error{Code::kOutOfRange,
                 fmt::format("the command ran for {}, so a delay of {} leaves nothing",
                             FormatDuration(end - *times.exec), FormatDuration(delay))};
  }
  if (end > now) PROFD_TRY(AwaitRecording(backend, call, end));
  if (command.only_command()) filter.command = watch->id();
  return backend.timeline.Open(backend.timeline.boot_id(), *times.exec + delay, end);
}

}  // namespace

Result<Quota::Ticket> AdmitWaiter(Backend& backend) {
  if (Quota::Ticket ticket = backend.waiters.Take(kMaxWaiters)) return ticket;
  return Error{Code::kResourceExhausted,
               fmt::format("{} calls are waiting for their windows to end already; ask once "
                           "yours is over",
                           kMaxWaiters)};
}

Result<Recording> OpenLive(Backend& backend, const Call& call, const v1::Window& window,
                           const v1::Filter& filter) {
  PROFD_ASSIGN(Filter taken, FromProto(filter));
  PROFD_ASSIGN(Window opened, window.has_command() ? OpenCommand(backend, call, window, taken)
                                                   : OpenTimes(backend, call, window));
  return LiveRecording(backend, call, std::move(opened), std::move(taken));
}

Result<std::vector<Recording>> OpenEachBoot(Backend& backend, const Call& call,
                                            const v1::Window& window, const v1::Filter& filter) {
  std::vector<Recording> boots;
  // An ID means another process in each boot.
  if (window.has_command() || !filter.pids().empty() || !filter.tids().empty()) {
    PROFD_ASSIGN(boots.emplace_back(), OpenLive(backend, call, window, filter));
    return boots;
  }
  PROFD_ASSIGN(const Filter taken, FromProto(filter));
  PROFD_ASSIGN(const auto times, AwaitTimes(backend, call, window));
  PROFD_ASSIGN(std::vector<Window> parts, backend.timeline.OpenEachBoot(times.first, times.second));
  for (Window& part : parts) boots.push_back(LiveRecording(backend, call, std::move(part), taken));
  return boots;
}

Recording LiveRecording(Backend& backend, const Call& call, Window window, Filter filter) {
  Recording live{std::move(window), std::move(filter)};
  live.window.cancelled = [&call] { return call.cancelled(); };
  live.new_symbolizer = [&backend, boot_id = live.window.boot_id] {
    return backend.symbols.NewSymbolizer(boot_id);
  };
  live.labels = backend.config.Get()->labels;
  return live;
}

Result<KeptRecording> OpenKept(Backend& backend, const Call& call, const std::string& capture_id) {
  PROFD_ASSIGN(OpenCapture open, backend.captures.Open(capture_id));
  const CaptureDetails& details = open.capture.details;
  open.window.cancelled = [&call] { return call.cancelled(); };
  const auto new_symbolizer = [&backend, boot_id = open.window.boot_id,
                               directory = open.symbols_directory] {
    return backend.symbols.NewSymbolizer(boot_id, directory);
  };
  return KeptRecording{"capture",
                       {.window = std::move(open.window),
                        .filter = details.filter,
                        .new_symbolizer = new_symbolizer,
                        .labels = details.labels,
                        .capture_id = open.capture.id,
                        .note = details.note,
                        .pin = open.pin}};
}

std::string Describe(std::span<const Recording> boots) {
  std::string text;
  for (const Recording& boot : boots) text += (text.empty() ? "" : " and ") + Describe(boot.window);
  return text;
}

std::string Describe(const Window& window) {
  return fmt::format("{} +{}", FormatWallTime(window.begin + window.wall_offset),
                     FormatDuration(window.end - window.begin));
}

}  // namespace profd
