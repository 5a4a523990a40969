#include "client/commands.h"
#include "client/fleet.h"
#include "lib/base/text.h"

namespace profd::client {
namespace {

// As with rm(1), an ID that is not there does not spare the others.
Status RemoveCaptures(Session& session, const std::vector<std::string>& ids, Connection& connection,
                      HostOutcome& outcome) {
  std::vector<JsonObject> removed;
  Status latest_failure;
  for (const std::string& typed : ids) {
    const std::string id = Printable(Trim(typed));
    const Status status = connection.DeleteCapture(id);
    if (status.ok()) {
      session.console.Note("Removed " + id + ".");
      removed.emplace_back().Add("id", id);
      continue;
    }
    if (!latest_failure.ok()) session.console.Fail(latest_failure.error().message);
    latest_failure = status;
    if (status.error().code != Code::kNotFound) break;
  }
  outcome.json.Add("removed", removed);
  return latest_failure;
}

Result<int> RunRm(Session& session, const Arguments& arguments) {
  if (arguments.operands.empty()) return UsageError("rm needs an ID from `profctl list`");
  if (session.targets.size() > 1) return UsageError("a capture is on one host; give one --host");
  return Conclude(session, ForEachHost(session, [&](Connection& connection, HostOutcome& outcome) {
                    return RemoveCaptures(session, arguments.operands, connection, outcome);
                  }));
}

}  // namespace

Command RmCommand() {
  return {.name = "rm",
          .summary = "Delete captures (only root, or a TLS admin)",
          .operands = "ID...",
          .examples = R"(  sudo profctl rm ID
  sudo profctl rm $(profctl list --trigger cpu-spike --json | jq -r '.captures[].id'))",
          .run = RunRm};
}

}  // namespace profd::client
