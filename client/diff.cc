#include "lib/query/diff.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/commands.h"
#include "client/coverage.h"
#include "client/selection.h"
#include "client/summaries.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/query/messages.h"
#include "lib/query/summary_merger.h"

namespace profd::client {
namespace {

constexpr int kCallersShown = 8;

std::string DescribeTimes(const v1::Change& change) {
  const auto time = [](const google::protobuf::Timestamp& moment) {
    return FormatTimeOfDay(NanosOf(moment), 1);
  };
  const std::string began = change.has_began() ? time(change.began()) : "before the window";
  if (!change.has_ended()) return "since " + began;
  return fmt::format("from {} to {}", began, time(change.ended()));
}

// Its first line stands alone, for grep and head.
std::string FormatChange(const v1::Change& change, const std::string& unit) {
  const std::string amount =
      fmt::format("{:>6} {}  ", (change.delta() > 0 ? "+" : "") + FormatRate(change.delta()), unit);
  const bool is_rest = change.has_whole_window();
  std::string what = is_rest ? "(the rest of the process)" : "(the whole process)";
  if (!change.function().empty()) {
    what =
        fmt::format("{}{} ({})", is_rest ? "the rest of " : "", change.function(), change.binary());
  }
  std::vector<std::string> lines = {
      fmt::format("{}  {}  {}", change.process(), what, DescribeTimes(change)),
      fmt::format("{} ({:.1f}%) -> {} ({:.1f}%){}{}", FormatRate(RateOf(change.baseline())),
                  change.baseline().percent(), FormatRate(RateOf(change.window())),
                  change.window().percent(),
                  change.with_callees() && !change.function().empty() ? " with its callees" : "",
                  change.hottest_callee().empty() ? "" : ", most in " + change.hottest_callee())};
  if (is_rest) {
    lines.push_back(fmt::format("with its other changes, {} went from {} to {} {}",
                                change.function().empty() ? "the process" : "the function",
                                FormatRate(RateOf(change.whole_baseline())),
                                FormatRate(RateOf(change.whole_window())), unit));
  }
  const auto& path = change.call_path();
  if (path.size() > 1) {
    const int skipped = std::max(path.size() - kCallersShown - 1, 0);
    lines.push_back(fmt::format("{}{}", skipped > 0 ? "... > " : "",
                                fmt::join(path.begin() + skipped, path.end(), " > ")));
  }
  if (!change.hosts().empty()) lines.push_back("on " + DescribeHosts(change.hosts()));

  std::string text;
  for (const std::string& line : lines) {
    text += (text.empty() ? amount : std::string(amount.size(), ' ')) + Printable(line) + "\n";
  }
  return text;
}

void IntroduceDiff(Session& session, const Summaries& summaries, const v1::Diff& diff) {
  const v1::SummarizeResponse& first = summaries.answers.front().second;
  const std::string unit = UnitOf(diff.in_cores(), diff.event());
  const std::string hosts =
      session.many_hosts ? " on " + Counted(summaries.answers.size(), "host") : "";
  const auto line = [&](const v1::Coverage& coverage, const v1::Usage& usage) {
    return fmt::format("{}: {} {}{}", DescribeSpan(coverage.start(), coverage.end()),
                       FormatRate(RateOf(usage)), unit, hosts);
  };
  session.console.Note("Baseline " + line(first.diff().baseline_coverage(), diff.baseline()));
  session.console.Note("Window   " + line(first.coverage(), diff.window()));
  if (diff.changes().empty()) {
    session.console.Note(
        fmt::format("No change beyond sampling noise. New code using {} {} would have shown.",
                    FormatRate(diff.detection_limit()), unit));
  } else if (diff.changes_omitted() > 0) {
    session.console.Note(fmt::format("Leaving out {}; see --limit.",
                                     Counted(diff.changes_omitted(), "smaller change")));
  }
}

Result<int> RunDiff(Session& session, const Arguments& arguments) {
  PROFD_ASSIGN(const int limit, arguments.Integer("--limit", kDefaultChanges, 1, kMostChanges));
  v1::SummarizeRequest request;
  v1::DiffOptions& options = *request.mutable_diff();
  options.set_limit(session.many_hosts ? kMostChanges : limit);
  // Each host is another chance for a false alarm.
  options.set_false_alarm_rate(kDefaultFalseAlarmRate /
                               static_cast<double>(session.targets.size()));
  if (arguments.Has("--baseline")) {
    PROFD_ASSIGN(const Nanos baseline, arguments.WallTime("--baseline", WallNow()));
    SetNanos(options.mutable_baseline(), std::max<Nanos>(baseline, 0));
  }
  PROFD_ASSIGN(const Summaries summaries, Summarize(session, arguments, request));
  if (summaries.answers.empty()) return PrintSummary(session, arguments, summaries, {}, "");

  v1::SummarizeResponse answer;
  if (session.many_hosts) {
    std::vector<OfHost<v1::Diff>> diffs;
    for (const auto& [host, own] : summaries.answers) diffs.push_back({host, own.diff()});
    *answer.mutable_diff() = MergeDiffs(diffs, limit);
  } else {
    answer = summaries.answers.front().second;
  }

  const v1::Diff& diff = answer.diff();
  if (!session.json) IntroduceDiff(session, summaries, diff);
  std::string text;
  for (const v1::Change& change : diff.changes()) {
    text += FormatChange(change, UnitOf(diff.in_cores(), diff.event()));
  }
  return PrintSummary(session, arguments, summaries, answer, text);
}

}  // namespace

Command DiffCommand() {
  return {.name = "diff",
          .summary = "Show what grew and shrank against a baseline, largest growth first",
          .groups = {WindowOptions(),
                     FilterOptions(),
                     {"Comparison",
                      {{"--baseline", "T",
                        "The start of a baseline as long as the window [just before it]"},
                       {"--limit", "N", "At most this many changes, up to 200 [20]"},
                       StrictOption()}}},
          .examples = R"(  profctl diff
  profctl diff --since 03:12 --until 03:14 --unit api
  profctl diff --last 5m --baseline "1h ago"
  profctl diff --json | jq '.diff.changes[0].call_path')",
          .run = RunDiff};
}

}  // namespace profd::client
