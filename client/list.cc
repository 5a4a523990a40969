#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <fmt/core.h>
#include "client/commands.h"
#include "client/fleet.h"
#include "client/selection.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

std::string StateOf(const v1::Capture& capture) {
  if (capture.state() == v1::Capture::STATE_PENDING) return "pending";
  if (capture.state() == v1::Capture::STATE_FAILED) return "failed";
  // A ready one's error says what else it lacks, such as names.
  return capture.coverage().complete() && capture.error().empty() ? "ready" : "partial";
}

std::string CommandOutcomeOf(const v1::Capture& capture) {
  if (!capture.has_command()) return "-";
  if (capture.command().state() == v1::CaptureCommand::STATE_SUCCEEDED) return "succeeded";
  return capture.command().state() == v1::CaptureCommand::STATE_FAILED ? "failed" : "pending";
}

std::string DetailsOf(const v1::Capture& capture) {
  const bool command_failed = capture.command().state() == v1::CaptureCommand::STATE_FAILED;
  std::string finding = capture.finding();
  if (finding.ends_with('.')) finding.pop_back();
  std::vector<std::string> details = {
      capture.error(),
      finding,
      capture.note(),
      capture.reason(),
      FormatLabels(capture.labels()),
      command_failed ? "command: " + capture.command().detail() : ""};
  std::erase(details, "");
  return fmt::format("{}", fmt::join(details, "; "));
}

std::vector<std::string> RowOf(const v1::Capture& capture) {
  const std::string start = FormatWallTime(NanosOf(capture.start()));
  // Joined to the time, since people cut this table at its spaces.
  const std::string zone = start.substr(start.rfind(' ') + 1);
  return {capture.id(),
          start.substr(0, start.find('.')) + (zone == "UTC" ? "Z" : zone),
          FormatDuration(NanosOf(capture.end()) - NanosOf(capture.start())),
          capture.trigger(),
          StateOf(capture),
          FormatCount(capture.samples()),
          FormatSize(capture.bytes()),
          CommandOutcomeOf(capture),
          DetailsOf(capture)};
}

// Empty unless the selection left out all of some captures.
Result<std::string> ExplainEmptyList(Connection& connection,
                                     const v1::ListCapturesRequest& request) {
  if (request.trigger().empty() && request.labels().empty()) return std::string();
  PROFD_ASSIGN(const v1::ListCapturesResponse all,
               connection.ListCaptures({}, kMostListedCaptures));
  if (all.captures().empty()) return std::string();
  std::vector<std::string> triggers;
  std::vector<std::string> labels;
  for (const v1::Capture& capture : all.captures()) {
    triggers.push_back(capture.trigger());
    for (const auto& [key, value] : capture.labels()) labels.push_back(key + "=" + value);
  }
  std::string nearest;
  if (!request.trigger().empty())
    nearest = " --trigger " + NearestName(request.trigger(), triggers);
  for (const auto& [key, value] : request.labels()) {
    if (!labels.empty()) nearest += " --label " + NearestName(key + "=" + value, labels);
  }
  return fmt::format("the selection matches none of {}; {}",
                     Counted(all.captures_size(), "capture"),
                     nearest.empty() ? "none has a label" : "the nearest names:" + nearest);
}

Result<int> RunList(Session& session, const Arguments& arguments) {
  v1::ListCapturesRequest request;
  request.set_trigger(Printable(Trim(arguments.Text("--trigger"))));
  PROFD_TRY(ParseLabels(arguments, *request.mutable_labels()));
  PROFD_ASSIGN(const int limit,
               arguments.Integer("--limit", kMostListedCaptures, 1, kMostListedCaptures));
  std::vector<v1::ListCapturesResponse> lists(session.targets.size());
  const auto outcomes =
      ForEachHost(session, [&](Connection& connection, HostOutcome& outcome) -> Status {
        PROFD_ASSIGN(lists[outcome.index], connection.ListCaptures(request, limit));
        outcome.json.AddFieldsOf(lists[outcome.index]);
        if (!lists[outcome.index].captures().empty()) return {};
        PROFD_ASSIGN(const std::string advice, ExplainEmptyList(connection, request));
        if (!advice.empty()) session.console.Warn(outcome.prefix + advice);
        session.console.Note(outcome.prefix + "No captures.");
        return {};
      });

  std::vector<std::vector<std::string>> rows = {
      {"ID", "START", "LENGTH", "TRIGGER", "STATE", "SAMPLES", "SIZE", "COMMAND", "DETAILS"}};
  if (session.many_hosts) rows.back().insert(rows.back().begin(), "HOST");
  for (const HostOutcome& outcome : outcomes) {
    for (const v1::Capture& capture : lists[outcome.index].captures()) {
      rows.push_back(RowOf(capture));
      if (session.many_hosts) rows.back().insert(rows.back().begin(), outcome.host);
    }
  }
  if (!session.json && rows.size() > 1) PROFD_TRY(session.console.Print(FormatTable(rows)));
  return Conclude(session, outcomes);
}

}  // namespace

Command ListCommand() {
  return {.name = "list",
          .summary = "List the captures that the daemon keeps, newest first",
          .groups = {{"Selection",
                      {{"--trigger", "NAME", "Only those of this trigger or alert, or \"manual\""},
                       {"--label", "KEY=VALUE", "Only those with this label", true},
                       {"--limit", "N", "Only the newest N"}}}},
          .examples = R"(  profctl list
  profctl list --trigger cpu-spike --limit 5
  profctl list --label ticket=OPS-12 --json | jq -r '.captures[].id')",
          .run = RunList};
}

}  // namespace profd::client
