#include "client/fleet.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "client/exit_status.h"
#include "lib/base/proto_time.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

constexpr Nanos kSkewWorthAWarning = 250 * kMillisecond;

Status MeasureSkew(Session& session, Connection& connection, HostOutcome& outcome) {
  // The first call pays for the handshake, which would blur the measurement.
  PROFD_TRY(connection.GetStatus());
  const Nanos asked = WallNow();
  PROFD_ASSIGN(const v1::GetStatusResponse status, connection.GetStatus());
  const Nanos uncertainty = (WallNow() - asked) / 2;
  const Nanos skew = NanosOf(status.now()) - (asked + uncertainty);
  outcome.clock_skew = skew;
  if (std::abs(skew) - uncertainty > kSkewWorthAWarning) {
    session.console.Warn(fmt::format(
        "{}: clock skew: its clock is {} {} this machine's, and its times are off by as much",
        outcome.host, FormatDuration(std::abs(skew)), skew > 0 ? "ahead of" : "behind"));
  }
  return {};
}

size_t FailuresAmong(const std::vector<HostOutcome>& outcomes) {
  return std::ranges::count_if(outcomes, [](const auto& outcome) { return !outcome.status.ok(); });
}

}  // namespace

std::vector<HostOutcome> ForEachHost(Session& session,
                                     const std::function<Status(Connection&, HostOutcome&)>& work) {
  std::vector<HostOutcome> outcomes(session.targets.size());
  std::atomic<size_t> next = 0;
  const auto serve = [&] {
    for (size_t index = next++; index < outcomes.size(); index = next++) {
      const Target& target = session.targets[index];
      HostOutcome& outcome = outcomes[index];
      outcome = {index, target.name, session.many_hosts ? target.name + ": " : ""};
      Connection connection(target, session.timeout);
      if (target.remote()) outcome.status = MeasureSkew(session, connection, outcome);
      if (outcome.status.ok()) outcome.status = work(connection, outcome);
      if (!outcome.status.ok())
        session.console.Fail(outcome.prefix + outcome.status.error().message);
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t i = 1; i < std::min<size_t>(session.parallel, outcomes.size()); ++i) {
      others.emplace_back(serve);
    }
    serve();
  }
  if (const size_t failures = FailuresAmong(outcomes); failures > 0 && session.many_hosts) {
    session.console.Fail(
        fmt::format("{} of {} failed", failures, Counted(outcomes.size(), "host")));
  }
  return outcomes;
}

int ExitStatusOf(const std::vector<HostOutcome>& outcomes, bool strict) {
  const size_t failures = FailuresAmong(outcomes);
  if (failures == 0) {
    const bool complete = std::ranges::all_of(outcomes, &HostOutcome::complete);
    return strict && !complete ? kExitIncomplete : kExitDone;
  }
  if (failures < outcomes.size()) return kExitSomeHostsFailed;
  const int first = ExitStatusOf(outcomes.front().status.error());
  const auto agrees = [&](const auto& other) {
    return ExitStatusOf(other.status.error()) == first;
  };
  return std::ranges::all_of(outcomes, agrees) ? first : kExitFailed;
}

std::vector<JsonObject> HostsJson(const std::vector<HostOutcome>& outcomes) {
  std::vector<JsonObject> hosts;
  for (const HostOutcome& outcome : outcomes) {
    JsonObject& host = hosts.emplace_back().Add("target", outcome.host);
    if (outcome.clock_skew) {
      host.Add("clock_skew", fmt::format("{:.6f}s", ToSeconds(*outcome.clock_skew)));
    }
    if (!outcome.status.ok()) host.Add("error", outcome.status.error().message);
    host.AddFieldsOf(outcome.json);
  }
  return hosts;
}

std::string JsonOfOutcomes(const Session& session, const std::vector<HostOutcome>& outcomes) {
  if (session.many_hosts) return JsonObject().Add("hosts", HostsJson(outcomes)).ToString();
  return outcomes.front().json.empty() ? "" : outcomes.front().json.ToString();
}

Result<int> Conclude(Session& session, const std::vector<HostOutcome>& outcomes, bool strict) {
  std::string text;
  for (const HostOutcome& outcome : outcomes) text += outcome.text;
  PROFD_TRY(session.console.Print(session.json ? JsonOfOutcomes(session, outcomes) : text));
  return ExitStatusOf(outcomes, strict);
}

}  // namespace profd::client
