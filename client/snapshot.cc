#include <fmt/core.h>

#include "client/commands.h"
#include "client/coverage.h"
#include "client/download.h"
#include "client/exit_status.h"
#include "client/held_child.h"
#include "client/merged_snapshot.h"
#include "client/selection.h"
#include "client/sources.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

// A capture takes no command's window, so the daemon is first asked when that was.
Result<v1::Window> WindowInTimes(Connection& connection, const v1::Window& window) {
  if (!window.has_command()) return window;
  v1::SummarizeRequest request;
  *request.mutable_window() = window;
  request.mutable_top()->set_by(v1::GROUPING_PROCESS);
  PROFD_ASSIGN(const v1::SummarizeResponse summary, connection.Summarize(request));
  v1::Window times;
  *times.mutable_since() = summary.coverage().start();
  *times.mutable_until() = summary.coverage().end();
  return times;
}

v1::SnapshotRequest ForRetry(v1::SnapshotRequest request, const Downloader::Retry& retry) {
  request.mutable_derive_build_ids()->Assign(retry.derive_build_ids.begin(),
                                             retry.derive_build_ids.end());
  v1::Window& window = *request.mutable_window();
  if (window.has_command() || window.has_until() || window.boot() != 0) return request;
  window.Clear();
  *window.mutable_since() = retry.first.start();
  *window.mutable_until() = retry.first.end();
  return request;
}

// What becomes of the window on each host: a file here, or a capture there.
class SnapshotTaker {
 public:
  SnapshotTaker(Session& session, const Arguments& arguments, Destination destination)
      : session_(session),
        arguments_(arguments),
        destination_(destination),
        downloader_(session, std::move(destination), Printable(Trim(arguments.Text("--capture")))) {
  }

  // Opens the file ahead of Take, so that a bad path shows before a long command has run.
  Status OpenEarly() {
    if (arguments_.Has("--keep")) return {};
    PROFD_ASSIGN(file_, destination_.Open(session_.signals, session_.targets.front().name));
    return {};
  }

  Status Take(Connection& connection, HostOutcome& outcome, const v1::SnapshotRequest& request) {
    return arguments_.Has("--keep") ? Keep(connection, outcome, request)
                                    : Save(connection, outcome, request);
  }

  Status Save(Source& source, HostOutcome& outcome, const v1::SnapshotRequest& request) {
    const auto fetch = [&](Sink& sink, const Downloader::Retry* retry) {
      return source.Snapshot(retry != nullptr ? ForRetry(request, *retry) : request, sink);
    };
    return file_ ? downloader_.Save(source, outcome, *file_, fetch)
                 : downloader_.Save(source, outcome, fetch);
  }

  Result<int> Conclude(const std::vector<HostOutcome>& outcomes) {
    return downloader_.Conclude(outcomes, arguments_.Has("--strict"));
  }

  bool NeedsStandardOutput() const {
    return session_.json || arguments_.Has("--keep") || destination_.path == kStandardOutput;
  }

 private:
  Status Keep(Connection& connection, HostOutcome& outcome, const v1::SnapshotRequest& snapshot) {
    v1::CreateCaptureRequest request;
    PROFD_ASSIGN(*request.mutable_window(), WindowInTimes(connection, snapshot.window()));
    *request.mutable_filter() = snapshot.filter();
    *request.mutable_labels() = snapshot.labels();
    request.set_note(Printable(arguments_.Text("--note")));
    request.set_idempotency_key(Printable(arguments_.Text("--idempotency-key")));
    request.set_no_wait(arguments_.Has("--no-wait"));
    PROFD_ASSIGN(const v1::CreateCaptureResponse response, connection.CreateCapture(request));
    const v1::Capture& capture = response.capture();
    if (capture.state() == v1::Capture::STATE_FAILED) {
      return Error{Code::kInternal,
                   fmt::format("capture {} failed: {}", capture.id(), capture.error())};
    }
    outcome.json.AddFieldsOf(response);
    outcome.text = (session_.many_hosts ? outcome.host + " " : "") + Printable(capture.id()) + "\n";
    const bool ready = capture.state() == v1::Capture::STATE_READY;
    session_.console.Note(fmt::format(
        "{}{} {}: {}, {}.", outcome.prefix, response.existed() ? "Already kept as" : "Kept as",
        capture.id(), ready ? Counted(capture.samples(), "sample") : "pending",
        DescribeSpan(capture.start(), capture.end())));
    outcome.complete = ready && capture.coverage().complete();
    if (ready) WarnOfGaps(session_.console, outcome.prefix, capture.coverage());
    if (ready && capture.samples() == 0) ExplainEmptiness(connection, outcome, capture);
    return {};
  }

  // The capture is kept either way, so a failure of this is none of the command.
  void ExplainEmptiness(Connection& connection, const HostOutcome& outcome,
                        const v1::Capture& capture) {
    v1::SummarizeRequest request;
    *request.mutable_window()->mutable_since() = capture.start();
    *request.mutable_window()->mutable_until() = capture.end();
    *request.mutable_filter() = capture.filter();
    const auto warnings = connection.Summarize(request).value_or({}).warnings();
    for (const std::string& warning : warnings) session_.console.Warn(outcome.prefix + warning);
    if (warnings.empty()) session_.console.Warn(outcome.prefix + kNoSamples);
  }

  Session& session_;
  const Arguments& arguments_;
  const Destination destination_;
  Downloader downloader_;
  std::unique_ptr<OutputFile> file_;
};

Status CheckSnapshotFlags(const Session& session, const Arguments& arguments) {
  if (arguments.Has("--keep")) {
    PROFD_TRY(arguments.Refuse({"--output", "--format"},
                               "cannot go with --keep; download the capture with `profctl get`"));
    PROFD_TRY(arguments.Refuse({"--only-command"},
                               "cannot go with --keep; save a bundle with -o FILE.tar.zst"));
  } else {
    PROFD_TRY(arguments.Refuse({"--note", "--idempotency-key", "--no-wait"}, "goes with --keep"));
  }
  if (arguments.Has("--strict")) {
    PROFD_TRY(arguments.Refuse({"--no-wait"}, "cannot go with --strict, which needs the result"));
  }
  if (arguments.program.empty()) {
    return arguments.Refuse({"--delay", "--only-command"}, "goes with -- CMD");
  }
  if (session.targets.front().remote()) {
    return UsageError("-- CMD runs on this machine, so it needs the local daemon and not --host");
  }
  return arguments.Refuse(
      {"--last", "--since", "--until", "--around", "--span", "--boot", "--capture", "--input"},
      "cannot go with -- CMD, whose run is the window");
}

Result<int> SnapshotOfProgram(Session& session, const Arguments& arguments, SnapshotTaker& taker,
                              v1::SnapshotRequest request) {
  v1::CommandWindow& window = *request.mutable_window()->mutable_command();
  PROFD_ASSIGN(const Nanos delay, arguments.Duration("--delay", 0));
  SetNanos(window.mutable_delay(), delay);
  window.set_only_command(arguments.Has("--only-command"));
  PROFD_ASSIGN(const Nanos after, arguments.Duration("--after", 0));
  SetNanos(request.mutable_window()->mutable_after(), after);
  PROFD_TRY(taker.OpenEarly());

  PROFD_ASSIGN(const auto child,
               HeldChild::Fork(session, arguments.program, taker.NeedsStandardOutput()));
  Connection connection(session.targets.front(), session.timeout);
  PROFD_ASSIGN(const CommandWatch watch, connection.WatchCommand(child->pid()));
  window.set_id(watch.id);
  const Result<int> status = child->Run();
  if (!status.ok()) {
    session.console.Fail(status.error().message);
    return status.error().system_errno == ENOENT ? kExitNoSuchProgram : kExitCannotRun;
  }

  AnnounceWait(session.console, request.window());
  HostOutcome outcome{.host = connection.target().name};
  if (const Status taken = taker.Take(connection, outcome, request); !taken.ok()) {
    return taken.error().Within(fmt::format("{} ended with status {}, but there is no snapshot",
                                            arguments.program.front(), *status));
  }
  PROFD_ASSIGN(const int own_status, taker.Conclude({outcome}));
  return own_status == kExitDone ? *status : kExitLauncherFailed;
}

Result<int> RunSnapshot(Session& session, const Arguments& arguments) {
  PROFD_TRY(CheckSnapshotFlags(session, arguments));
  PROFD_ASSIGN(const Destination destination, ChooseDestination(arguments, session.many_hosts));
  v1::SnapshotRequest request;
  request.set_format(destination.format);
  PROFD_ASSIGN(*request.mutable_filter(), ParseFilter(arguments));
  PROFD_TRY(ParseLabels(arguments, *request.mutable_labels()));
  SnapshotTaker taker(session, arguments, destination);
  if (!arguments.program.empty()) return SnapshotOfProgram(session, arguments, taker, request);

  PROFD_ASSIGN(const Sources sources, Sources::Choose(session, arguments));
  *request.mutable_window() = sources.window();
  request.set_capture_id(sources.capture_id());
  if (destination.merged) {
    return SaveMergedSnapshot(session, request, destination, arguments.Has("--strict"));
  }
  if (arguments.Has("--keep")) {
    return taker.Conclude(ForEachHost(session, [&](Connection& connection, HostOutcome& outcome) {
      return taker.Take(connection, outcome, request);
    }));
  }
  return taker.Conclude(sources.ForEach(
      [&](Source& source, HostOutcome& outcome) { return taker.Save(source, outcome, request); }));
}

}  // namespace

Command SnapshotCommand() {
  return {
      .name = "snapshot",
      .summary = "Save the profile of a past window, or of a command's run",
      .runs_program = true,
      .groups = {SourceOptions(),
                 WindowOptions(),
                 MeasureOptions(),
                 FilterOptions(),
                 OutputOptions(),
                 {"With -- CMD",
                  {{"--delay", "D", "Skip this much after CMD starts"},
                   {"--only-command", "", "Only CMD and its descendants, not the whole system"}}},
                 {"Keeping",
                  {{"--keep", "", "Have the daemon store it as a capture, and print the ID"},
                   {"--label", "KEY=VALUE", "Record this label", true},
                   {"--note", "TEXT", "Store this with the capture"},
                   {"--idempotency-key", "KEY", "A repeat with this key makes no other capture"},
                   {"--no-wait", "", "Print the ID at once, while the capture is pending"}}}},
      .examples = R"(  profctl snapshot --last 30s && perf report
  profctl snapshot --around 14:32 --span 2m --unit api -o spike.html
  profctl snapshot --since "10m ago" -o - | perf report -i -
  profctl snapshot --wall --pid 1234 -o wall.folded
  profctl snapshot --boot -1 --last 5m -o before-the-crash.tar.zst
  profctl snapshot -i spike.tar.zst --comm api -o api.pb.gz
  profctl snapshot --only-command -- make -j8
  profctl snapshot --last 5m --keep --label ticket=OPS-12 --note "p99 doubled"
  profctl --hosts-file web.txt snapshot --last 1m -o spike.data    (a file for each host)
  profctl --hosts-file web.txt snapshot --last 1m -o web.pb.gz     (merged))",
      .run = RunSnapshot};
}

}  // namespace profd::client
