#include "client/summaries.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "client/coverage.h"
#include "client/figures.h"
#include "client/selection.h"
#include "client/sources.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

constexpr int kHostsNamed = 2;

const std::string& EventOf(const v1::SummarizeResponse& answer) {
  return answer.has_diff() ? answer.diff().event() : answer.top().event();
}

// Amounts of different events do not add up, so the hosts in the minority fail.
void KeepCommonestEvent(Session& session, std::vector<v1::SummarizeResponse>& answers,
                        Summaries& summaries) {
  std::map<std::string, int> votes;
  for (const HostOutcome& outcome : summaries.outcomes) {
    if (outcome.status.ok()) ++votes[EventOf(answers[outcome.index])];
  }
  const auto commonest =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  for (HostOutcome& outcome : summaries.outcomes) {
    if (!outcome.status.ok()) continue;
    v1::SummarizeResponse& answer = answers[outcome.index];
    if (EventOf(answer) == commonest->first) {
      summaries.answers.emplace_back(outcome.host, std::move(answer));
      continue;
    }
    outcome.status = Error{Code::kFailedPrecondition,
                           fmt::format("its first event is {} and not {}; choose one with --event",
                                       EventOf(answer), commonest->first)};
    session.console.Fail(outcome.prefix + outcome.status.error().message);
  }
}

}  // namespace

Option StrictOption() {
  return {"--strict", "", "Exit with status 4 if samples or names are missing"};
}

Result<Summaries> Summarize(Session& session, const Arguments& arguments,
                            v1::SummarizeRequest request) {
  PROFD_ASSIGN(*request.mutable_filter(), ParseFilter(arguments));
  PROFD_ASSIGN(const Sources sources, Sources::Choose(session, arguments));
  *request.mutable_window() = sources.window();
  request.set_capture_id(sources.capture_id());
  if (const auto& start = sources.baseline_start()) {
    SetNanos(request.mutable_diff()->mutable_baseline(), *start);
  }

  std::vector<v1::SummarizeResponse> answers(session.targets.size());
  Summaries summaries;
  summaries.outcomes = sources.ForEach([&](Source& source, HostOutcome& outcome) -> Status {
    v1::SummarizeResponse& answer = answers[outcome.index];
    PROFD_ASSIGN(answer, sources.Summarize(source, request));
    WarnOfGaps(session.console, outcome.prefix, answer.coverage(), answer.warnings());
    outcome.complete = answer.coverage().complete();
    v1::SummarizeResponse about = answer;
    about.clear_kind();
    outcome.json.AddFieldsOf(about);
    if (!answer.has_diff()) return {};

    const v1::Coverage& baseline = answer.diff().baseline_coverage();
    WarnOfGaps(session.console, outcome.prefix, baseline, {}, "the baseline");
    outcome.complete = outcome.complete && baseline.complete();
    outcome.json.Add("baseline_coverage", baseline);
    return {};
  });
  KeepCommonestEvent(session, answers, summaries);
  return summaries;
}

Result<int> PrintAnswer(Session& session, const Arguments& arguments,
                        const std::vector<HostOutcome>& outcomes, JsonObject json,
                        const std::string& text) {
  if (session.json && session.many_hosts) json.Add("hosts", HostsJson(outcomes));
  PROFD_TRY(session.console.Print(!session.json ? text : json.empty() ? "" : json.ToString()));
  return ExitStatusOf(outcomes, arguments.Has("--strict"));
}

Result<int> PrintSummary(Session& session, const Arguments& arguments, const Summaries& summaries,
                         const v1::SummarizeResponse& answer, const std::string& text) {
  JsonObject json;
  if (session.json && !summaries.answers.empty()) json.AddFieldsOf(answer);
  return PrintAnswer(session, arguments, summaries.outcomes, std::move(json), text);
}

std::string DescribeHosts(const google::protobuf::RepeatedPtrField<v1::HostShare>& hosts) {
  std::string text;
  for (int i = 0; i < std::min(hosts.size(), kHostsNamed); ++i) {
    text += fmt::format("{}{} {}", i > 0 ? ", " : "", hosts[i].host(),
                        FormatPercent(hosts[i].percent(), 0));
  }
  if (hosts.size() > kHostsNamed) text += fmt::format(", {} more", hosts.size() - kHostsNamed);
  return text;
}

}  // namespace profd::client
