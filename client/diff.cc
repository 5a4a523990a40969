#include "lib/query/diff.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/commands.h"
#include "client/coverage.h"
#include "client/figures.h"
#include "client/fitting.h"
#include "client/selection.h"
#include "client/sources.h"
#include "client/summaries.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/query/messages.h"
#include "lib/query/summary_merger.h"

namespace profd::client {
namespace {

constexpr size_t kCallersShown = 8;

std::string DescribeTimes(const v1::Change& change) {
  const auto time = [](const google::protobuf::Timestamp& moment) {
    return FormatTimeOfDay(NanosOf(moment), 1);
  };
  const std::string began = change.has_began() ? time(change.began()) : "before the window";
  if (!change.has_ended()) return "since " + began;
  return fmt::format("from {} to {}", began, time(change.ended()));
}

std::string DescribeCode(const v1::Change& change, size_t width) {
  const bool is_rest = change.has_whole_window();
  if (change.function().empty() && !change.reason().empty()) {
    return is_rest ? "(in all other places)" : "(in all places)";
  }
  if (change.function().empty())
    return is_rest ? "(the rest of the process)" : "(the whole process)";
  const std::string before = is_rest ? "the rest of " : "";
  const std::string after = fmt::format(" ({})", change.binary());
  return before + Shorten(change.function(), WidthAfter(width, CharactersIn(before + after))) +
         after;
}

// Without a limit of width, the first line stands alone, for grep and head.
std::vector<std::string> DescribeChange(const v1::Change& change, const RateFormat& format,
                                        const std::string& unit, size_t width) {
  std::vector<std::string> heading = {ProgramLabel(change.process(), change.script()),
                                      change.reason(), DescribeCode(change, width),
                                      DescribeTimes(change)};
  std::erase(heading, "");
  std::vector<std::string> lines = Flow(heading, "  ", width);
  const auto add = [&](const std::vector<std::string>& parts) {
    std::ranges::move(Flow(parts, " ", width), std::back_inserter(lines));
  };
  const auto usage = [&](const v1::Usage& part) {
    return fmt::format("{} ({})", format(RateOf(part)), FormatPercent(part.percent()));
  };
  std::vector<std::string> amounts = {usage(change.baseline()) + " -> " + usage(change.window())};
  if (change.with_callees() && !change.function().empty()) amounts.emplace_back("with its callees");
  if (!change.hottest_callee().empty()) {
    amounts.back() += ",";
    amounts.push_back("most in " + change.hottest_callee());
  }
  add(amounts);
  if (change.has_whole_window()) {
    add({"with its other changes,", change.function().empty() ? "the process" : "the function",
         fmt::format("went from {} to {} {}", format(RateOf(change.whole_baseline())),
                     format(RateOf(change.whole_window())), unit)});
  }
  if (change.call_path_size() > 1) {
    auto steps = JoinRecursion(std::vector(change.call_path().begin(), change.call_path().end()));
    if (steps.size() > kCallersShown + 1) {
      steps.erase(steps.begin() + 1, steps.end() - kCallersShown - 1);
      steps.front() = "…";
    }
    lines.push_back(FitPath(steps, width));
  }
  if (!change.hosts().empty()) add({"on " + DescribeHosts(change.hosts())});
  return lines;
}

std::string FormatChanges(const v1::Diff& diff, size_t width) {
  double largest = 0;
  for (const v1::Change& change : diff.changes())
    largest = std::max(largest, std::abs(change.delta()));
  const RateFormat format(largest);
  const std::string unit = UnitOf(diff.in_cores(), diff.event());
  const size_t indent = CharactersIn(fmt::format("+<{} {}  ", format(largest), unit));
  std::string text;
  for (const v1::Change& change : diff.changes()) {
    std::string start =
        fmt::format("{}{} {}  ", change.delta() > 0 ? '+' : '-', format(change.delta()), unit);
    for (const std::string& line :
         DescribeChange(change, format, unit, WidthAfter(width, indent))) {
      text += fmt::format("{:>{}}{}\n", std::exchange(start, ""), indent, line);
    }
  }
  return CutLines(text, width);
}

void IntroduceDiff(Session& session, const Summaries& summaries, const v1::Diff& diff) {
  const v1::SummarizeResponse& first = summaries.answers.front().second;
  const std::string unit = UnitOf(diff.in_cores(), diff.event());
  const std::string hosts =
      session.many_hosts ? " on " + Counted(summaries.answers.size(), "host") : "";
  const RateFormat format(std::max(RateOf(diff.baseline()), RateOf(diff.window())));
  const auto line = [&](const v1::Coverage& coverage, const v1::Usage& usage) {
    return fmt::format("{}: {} {}{}", DescribeSpan(coverage.start(), coverage.end()),
                       format(RateOf(usage)), unit, hosts);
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
  if (diff.in_cores() && !diff.changes().empty() &&
      RateOf(diff.window()) < RateOf(diff.baseline())) {
    session.console.Note("CPU use fell. To see whether threads waited instead, add --waits.");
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
  return PrintSummary(session, arguments, summaries, answer,
                      FormatChanges(diff, TerminalColumns()));
}

}  // namespace

Command DiffCommand() {
  return {.name = "diff",
          .summary = "Show what grew and shrank against a baseline, largest growth first",
          .groups = {SourceOptions(),
                     WindowOptions(),
                     MeasureOptions(),
                     FilterOptions(),
                     {"Comparison",
                      {{"--baseline", "T",
                        "The start of a baseline as long as the window [just before it]"},
                       BaselineInputOption(),
                       {"--limit", "N", "At most this many changes, up to 200 [20]"},
                       StrictOption()}}},
          .examples = R"(  profctl diff
  profctl diff --since 03:12 --until 03:14 --unit api
  profctl diff --last 5m --baseline "1h ago"
  profctl diff --waits --unit api          # where it began to wait
  profctl diff --user www --function 'handle_*' --no-kernel
  profctl diff --capture ID --last 20s
  profctl diff -i canary.tar.zst --baseline-input release.tar.zst
  profctl diff --json | jq '.diff.changes[0].call_path')",
          .run = RunDiff};
}

}  // namespace profd::client
