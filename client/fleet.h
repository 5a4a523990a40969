// Runs a command's work on each of the session's daemons, be they one or a thousand.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/connection.h"
#include "client/json.h"
#include "client/session.h"

namespace profd::client {

struct HostOutcome {
  size_t index = 0;    // Among the session's targets.
  std::string host;    // The target's name.
  std::string prefix;  // For messages: "HOST: " among many hosts, and otherwise empty.
  Status status;
  std::optional<Nanos> clock_skew;  // How far a remote host's clock is ahead.

  // For the work to fill in.
  bool complete = true;
  std::string text;
  JsonObject json;
};

// The work runs on several threads at once. Failures and clock skew are reported as they appear.
// The outcomes are in the order of the targets.
std::vector<HostOutcome> ForEachHost(Session& session,
                                     const std::function<Status(Connection&, HostOutcome&)>& work);

int ExitStatusOf(const std::vector<HostOutcome>& outcomes, bool strict);

// For each host "target", "clock_skew", "error" if it failed, and the fields of its own JSON.
std::vector<JsonObject> HostsJson(const std::vector<HostOutcome>& outcomes);

// The one host's JSON, or {"hosts": [...]}. Empty if the one host gave none.
std::string JsonOfOutcomes(const Session& session, const std::vector<HostOutcome>& outcomes);

// Prints the JSON or each text, and gives the exit status.
Result<int> Conclude(Session& session, const std::vector<HostOutcome>& outcomes,
                     bool strict = false);

}  // namespace profd::client
