#include "lib/explain/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/commands.h"
#include "client/coverage.h"
#include "client/fitting.h"
#include "client/selection.h"
#include "client/sources.h"
#include "client/summaries.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"

namespace profd::client {
namespace {

constexpr int kHostsInFinding = 8;

// What a command needs in order to ask the same source. `host` is set among many hosts.
std::string SourceWords(const Arguments& arguments, const std::string& host) {
  std::string words = host.empty() ? "" : " --host " + ShellWord(host);
  for (const char* option :
       {"--input", "--capture", "--socket", "--host", "--cert", "--key", "--ca"}) {
    if (!arguments.Has(option) || (option == std::string_view("--host") && !host.empty())) continue;
    const std::string value = arguments.Text(option);
    words += fmt::format(" {} {}", option, value == "-" ? "FILE" : ShellWord(Printable(value)));
  }
  return words;
}

// "14:32:05 to 14:32:11", with the dates that the reader needs.
std::string DescribeTime(const v1::Finding& finding, const std::string& today) {
  const auto to_the_second = [](const google::protobuf::Timestamp& time) {
    const std::string text = FormatWallTime(NanosOf(time) + kSecond / 2);
    return text.substr(0, text.find('.'));
  };
  const auto without = [](const std::string& day, const std::string& time) {
    return time.starts_with(day) ? time.substr(day.size() + 1) : time;
  };
  const std::string start = to_the_second(finding.start());
  const std::string end = without(start.substr(0, start.find(' ')), to_the_second(finding.end()));
  return without(today, start) + (finding.ongoing() ? " on" : " to " + end);
}

std::string DescribeSharers(const v1::Finding& finding, size_t hosts) {
  const auto& names = finding.hosts();
  const int named = std::min(names.size(), kHostsInFinding);
  return fmt::format("On {} of {}: {}{}.", names.size(), Counted(hosts, "host"),
                     fmt::join(names.begin(), names.begin() + named, ", "),
                     named < names.size() ? fmt::format(" and {} more", names.size() - named) : "");
}

// A command stays on one line, so that it can be copied.
std::string FormatFindings(const v1::ExplainResponse& answer, size_t hosts) {
  constexpr std::string_view kIndent = "   ";
  if (answer.findings().empty()) return "Nothing changed.\n";
  const std::string now = FormatWallTime(WallNow());
  const size_t columns = TerminalColumns();
  std::string text;
  for (int i = 0; i < answer.findings_size(); ++i) {
    const v1::Finding& finding = answer.findings(i);
    std::string story =
        fmt::format("{}. {} [{}]: {}", i + 1, DescribeTime(finding, now.substr(0, now.find(' '))),
                    finding.kind(), finding.summary());
    if (!finding.hosts().empty()) story += " " + DescribeSharers(finding, hosts);
    story = Printable(story);
    const auto words = Split(story, ' ');
    const auto lines = Flow({words.begin(), words.end()}, " ",
                            columns == 0 ? SIZE_MAX : WidthAfter(columns, kIndent.size()));
    text += fmt::format("{}{}\n{}$ {}\n", i > 0 ? "\n" : "",
                        fmt::join(lines, fmt::format("\n{}", kIndent)), kIndent,
                        Printable(finding.command()));
  }
  if (answer.findings_omitted() > 0)
    text +=
        fmt::format("\n{}; raise --limit\n", Counted(answer.findings_omitted(), "lighter finding"));
  return text;
}

Result<int> RunExplain(Session& session, const Arguments& typed) {
  Arguments arguments = typed;
  if (std::ranges::none_of(std::array{"--last", "--since", "--around", "--capture", "--input"},
                           [&](const char* option) { return typed.Has(option); })) {
    arguments.options["--last"] = {FormatDuration(kDefaultExplained)};
  }
  v1::ExplainRequest request;
  PROFD_ASSIGN(const int limit, arguments.Integer("--limit", kDefaultFindings, 1, kMostFindings));
  request.set_limit(limit);
  PROFD_ASSIGN(*request.mutable_filter(), ParseFilter(arguments));
  PROFD_ASSIGN(const Sources sources, Sources::Choose(session, arguments));
  *request.mutable_window() = sources.window();
  request.set_capture_id(sources.capture_id());

  std::vector<std::pair<std::string, v1::ExplainResponse>> answers(session.targets.size());
  const auto outcomes = sources.ForEach([&](Source& source, HostOutcome& outcome) -> Status {
    PROFD_ASSIGN(v1::ExplainResponse answer, source.Explain(request));
    WarnOfGaps(session.console, outcome.prefix, answer.coverage(), answer.warnings());
    outcome.complete = answer.coverage().complete();
    for (v1::Finding& finding : *answer.mutable_findings()) {
      *finding.mutable_command() += SourceWords(arguments, session.many_hosts ? outcome.host : "");
    }
    answers[outcome.index] = {outcome.host, answer};
    answer.clear_findings();
    outcome.json.AddFieldsOf(answer);
    return {};
  });
  std::erase_if(answers, [](const auto& answer) { return answer.first.empty(); });

  JsonObject json;
  std::string text;
  if (!answers.empty()) {
    const v1::ExplainResponse& first = answers.front().second;
    const v1::ExplainResponse answer = session.many_hosts ? MergeHosts(answers, limit) : first;
    json.AddFieldsOf(answer);
    text = FormatFindings(answer, answers.size());
    if (!session.json) {
      session.console.Note(
          fmt::format("{}{}: {}.", DescribeSpan(first.coverage().start(), first.coverage().end()),
                      session.many_hosts ? " on " + Counted(answers.size(), "host") : "",
                      Counted(answer.findings_size() + answer.findings_omitted(), "finding")));
      NoteKeptWith(session.console, answer.kept_with());
    }
  }
  return PrintAnswer(session, arguments, outcomes, std::move(json), text);
}

}  // namespace

Command ExplainCommand() {
  OptionGroup window = WindowOptions();
  window.options.front().help = "This long, up to now: 90s, 1h30m, 7d [15m]";
  OptionGroup filter = FilterOptionsWithout({"--cpu", "--event", "--inline"});
  filter.title = "Filter (findings that involve these; the cause may be elsewhere)";
  return {.name = "explain",
          .summary = "Find the incidents of a window, and say what caused each",
          .groups = {SourceOptions(),
                     std::move(window),
                     std::move(filter),
                     {"Output",
                      {{"--limit", "N", "At most this many findings, up to 100 [10]"},
                       StrictOption()}}},
          .examples = R"(  profctl explain
  profctl explain --last 7d
  profctl explain --around 03:12 --span 10m --unit api
  profctl explain -i incident.tar.zst
  profctl --hosts-file web.txt explain --last 1h
  profctl explain --json | jq -r '.findings[0].command')",
          .run = RunExplain};
}

}  // namespace profd::client
