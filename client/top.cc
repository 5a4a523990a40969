#include "lib/query/top.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/commands.h"
#include "client/coverage.h"
#include "client/figures.h"
#include "client/fitting.h"
#include "client/selection.h"
#include "client/sources.h"
#include "client/sparklines.h"
#include "client/summaries.h"
#include "client/top_text.h"
#include "lib/base/text.h"
#include "lib/query/messages.h"
#include "lib/query/summary_merger.h"

namespace profd::client {
namespace {

// What the client holds of all hosts' rows together, unless --limit asks for more.
constexpr size_t kRowsOfAllHosts = 200'000;
constexpr size_t kStacksOfAllHosts = 20'000;

// A profd that does not count them gives only their weight.
std::string DescribeSamples(const v1::Top& top) {
  if (top.samples_taken() == 0 && top.total().samples() > 0) {
    return Counted(top.total().samples(), "weighted sample");
  }
  return Counted(top.samples_taken(), "sample");
}

std::string DescribePasses(const v1::SummarizeResponse& answer) {
  const auto passes = static_cast<double>(answer.coverage().wait_passes());
  const double seconds = ToSeconds(NanosOf(answer.top().recorded()));
  return passes > 0 && seconds > 0 ? fmt::format(" at {:.1f} passes a second", passes / seconds)
                                   : "";
}

Status ParseNeighbours(const Arguments& arguments, v1::TopOptions& options) {
  const bool callers = arguments.Has("--callers");
  if (!callers && !arguments.Has("--callees")) return {};
  if (callers) PROFD_TRY(arguments.Refuse({"--callees"}, "cannot go with --callers"));
  const char* option = callers ? "--callers" : "--callees";
  if (options.by() != v1::GROUPING_FUNCTION) {
    return UsageError(fmt::format(
        "{} lists functions, so it cannot go with --by {}; to select samples, use --function",
        option, arguments.Text("--by")));
  }
  const std::string function = PatternOfShortened(Printable(Trim(arguments.Text(option))));
  if (function.empty()) return UsageError(fmt::format("{} is empty", option));
  callers ? options.set_callers(function) : options.set_callees(function);
  if (!arguments.Has("--sort")) options.set_sort_by_total(true);
  return {};
}

Result<v1::TopOptions> ParseTopOptions(const Arguments& arguments) {
  v1::TopOptions options;
  PROFD_ASSIGN(const size_t by, arguments.Choice("--by", {"function", "process", "cgroup", "binary",
                                                          "thread", "parent", "user", "stack",
                                                          "reason", "line", "container", "pod"}));
  options.set_by(static_cast<v1::Grouping>(v1::GROUPING_FUNCTION + by));
  PROFD_ASSIGN(const size_t order, arguments.Choice("--sort", {"self", "total"}));
  options.set_sort_by_total(order == 1);
  PROFD_ASSIGN(const int limit, arguments.Integer("--limit", kDefaultTopRows, 1, kMostTopRows));
  options.set_limit(limit);
  PROFD_TRY(ParseNeighbours(arguments, options));
  options.set_idle(arguments.Has("--idle"));
  if ((options.idle() || options.by() == v1::GROUPING_REASON) && !arguments.Has("--waits") &&
      !arguments.Has("--wall") && !arguments.Has("--reason")) {
    return UsageError(
        fmt::format("{} goes with --waits or --wall", options.idle() ? "--idle" : "--by reason"));
  }
  return options;
}

Result<int> RunTop(Session& session, const Arguments& arguments) {
  PROFD_ASSIGN(const v1::TopOptions options, ParseTopOptions(arguments));
  v1::SummarizeRequest request;
  *request.mutable_top() = options;
  const size_t columns = session.json ? 0 : TerminalColumns();
  if (columns > 0) request.mutable_top()->set_points(SparklinePoints(columns));
  if (session.many_hosts) {
    const size_t rows = options.by() == v1::GROUPING_STACK ? kStacksOfAllHosts : kRowsOfAllHosts;
    request.mutable_top()->set_limit(
        std::clamp<size_t>(rows / session.targets.size(), options.limit(), kMostTopRows));
  }
  PROFD_ASSIGN(Summaries summaries, Summarize(session, arguments, request));
  if (summaries.answers.empty()) return PrintSummary(session, arguments, summaries, {}, "");

  const v1::Coverage& coverage = summaries.answers.front().second.coverage();
  std::string subject = DescribeSpan(coverage.start(), coverage.end());
  v1::SummarizeResponse answer;
  if (session.many_hosts) {
    std::vector<OfHost<v1::Top>> tops;
    for (auto& [host, own] : summaries.answers)
      tops.push_back({host, std::move(*own.mutable_top())});
    *answer.mutable_top() = MergeTops(tops, options);
    subject += " on " + Counted(tops.size(), "host");
  } else {
    answer = summaries.answers.front().second;
  }

  const v1::Top& top = answer.top();
  if (session.json) return PrintSummary(session, arguments, summaries, answer, "");
  const std::string unit =
      top.in_cores() || top.in_threads() ? UnitOf(top.in_cores(), top.event()) : "a second";
  session.console.Note(fmt::format("{}: {} of {}{}, {} {}.", subject, DescribeSamples(top),
                                   top.event(), DescribePasses(answer),
                                   FormatRate(RateOf(top.total())), unit));
  NoteKeptWith(session.console, answer.kept_with());
  if (!top.matched().empty() && top.rows().empty()) {
    session.console.Note("No sample is in a callee: all the time is the function's own.");
  }
  return PrintSummary(session, arguments, summaries, answer, FormatTop(top, options, columns));
}

}  // namespace

Command TopCommand() {
  return {
      .name = "top",
      .summary = "Show the hottest functions, stacks, processes or threads of a window",
      .groups =
          {SourceOptions(),
           WindowOptions(),
           MeasureOptions(),
           FilterOptions(),
           {"Output",
            {{"--by", "WHAT",
              "function, line, stack, binary, process, thread, parent, user, cgroup, container, "
              "pod or reason [function]"},
             {"--idle", "", "List the waits of idle threads too, which are otherwise only counted"},
             {"--callers", "FUNCTION", "List the functions that call this one; * is any text"},
             {"--callees", "FUNCTION", "List the functions that this one calls"},
             {"--sort", "ORDER",
              "self, or total with callees [self; total for --callers and --callees]"},
             {"--limit", "N", "At most this many rows, up to 2000 [20]"},
             StrictOption()}}},
      .examples = R"(  profctl top
  profctl top --around 03:12 --by process
  profctl top --last 5m --unit api --sort total
  profctl top --pid 1234 --by thread
  profctl top --pid 1234 --by line
  profctl top --pod 'shop/web-*' --by container
  profctl top --waits --unit api           # where it waits, why, and for whom
  profctl top --wall --pid 1234 --by reason
  profctl top --by parent                  # who starts the short processes
  profctl top --user www --no-kernel --callers malloc
  profctl top --comm 'py*' --function 'json_*' --by stack
  profctl top --capture ID
  profctl top -i spike.tar.zst --last 10s
  profctl --hosts-file web.txt top --json | jq '.top.rows[0]')",
      .run = RunTop};
}

}  // namespace profd::client
