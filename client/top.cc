#include "lib/query/top.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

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

using Table = std::vector<std::vector<std::string>>;

// What a sparkline's label and figures take of its line.
constexpr size_t kColumnsBesideSparkline = 42;
constexpr size_t kFewestPoints = 20;
constexpr size_t kMostPoints = 120;
// A vital sign that stays below this many percent gets no line of its own.
constexpr double kCalmPercent = 1;
// What the client holds of all hosts' rows together, unless --limit asks for more.
constexpr size_t kRowsOfAllHosts = 200'000;

struct VitalSign {
  std::string_view name;
  bool (v1::VitalSigns::*has)() const;
  double (v1::VitalSigns::*get)() const;
};

constexpr VitalSign kSigns[] = {
    {"CPU busy", &v1::VitalSigns::has_cpu_busy, &v1::VitalSigns::cpu_busy},
    {"steal", &v1::VitalSigns::has_cpu_steal, &v1::VitalSigns::cpu_steal},
    {"I/O wait", &v1::VitalSigns::has_cpu_iowait, &v1::VitalSigns::cpu_iowait},
    {"CPU pressure", &v1::VitalSigns::has_cpu_pressure, &v1::VitalSigns::cpu_pressure},
    {"memory pressure", &v1::VitalSigns::has_memory_pressure, &v1::VitalSigns::memory_pressure},
    {"I/O pressure", &v1::VitalSigns::has_io_pressure, &v1::VitalSigns::io_pressure}};

// Values over time, with none where nothing was recorded.
struct Series {
  std::vector<std::optional<double>> values;
  double peak = 0;
  double sum = 0;
  int known = 0;

  void Add(std::optional<double> value) {
    values.push_back(value);
    peak = std::max(peak, value.value_or(0));
    sum += value.value_or(0);
    known += value ? 1 : 0;
  }

  std::string Sparkline(double full) const {
    constexpr std::string_view kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    std::string line;
    for (const std::optional<double>& value : values) {
      const double share = value.value_or(0) > 0 ? std::min(*value / full, 1.0) : 0;
      line += value ? kBars[std::lround(share * (std::size(kBars) - 1))] : "·";
    }
    return line;
  }
};

std::string FormatTimeline(const v1::Top& top) {
  if (top.timeline().empty()) return "";
  Series usage;
  for (const v1::TimelinePoint& point : top.timeline()) {
    usage.Add(point.recorded() > 0 ? std::optional(RateOf(point.usage())) : std::nullopt);
  }
  Table lines = {{UnitOf(top.in_cores(), top.event()), usage.Sparkline(usage.peak),
                  "mean " + FormatRate(RateOf(top.total())), "peak " + FormatRate(usage.peak)}};
  std::vector<std::string_view> calm;
  for (const VitalSign& sign : kSigns) {
    Series series;
    for (const v1::TimelinePoint& point : top.timeline()) {
      const v1::VitalSigns& vitals = point.vitals();
      series.Add((vitals.*sign.has)() ? std::optional((vitals.*sign.get)()) : std::nullopt);
    }
    if (series.known == 0) continue;
    if (series.peak < kCalmPercent) {
      calm.push_back(sign.name);
      continue;
    }
    lines.push_back({std::string(sign.name), series.Sparkline(100),
                     fmt::format("mean {:.0f}%", series.sum / series.known),
                     fmt::format("peak {:.0f}%", series.peak)});
  }

  const Nanos begin = NanosOf(top.timeline(0).start());
  const Nanos end = NanosOf(top.timeline().rbegin()->start()) + NanosOf(top.step());
  const std::string first = FormatTimeOfDay(begin, 0);
  const std::string last = FormatTimeOfDay(end, 0);
  const size_t rest = std::max(usage.values.size(), 2 * last.size() + 1) - last.size();
  lines.push_back({"", fmt::format("{:<{}}{}", first, rest, last)});
  if (!calm.empty()) lines.push_back({"under 1%", fmt::format("{}", fmt::join(calm, ", "))});
  return FormatTable(lines) + "\n";
}

// Most short processes are never sampled, so there were at least that many.
std::string PidOf(const v1::TopRow& row) {
  return row.processes() > 1 ? fmt::format("{}+ pids", row.processes()) : std::to_string(row.pid());
}

// The name comes last, since it may be very long.
std::string FormatRows(const v1::Top& top, bool with_hosts) {
  const bool code = top.by() == v1::GROUPING_FUNCTION || top.by() == v1::GROUPING_BINARY;
  Table table(top.rows_size() + 1);
  const auto add_column = [&](std::string heading, auto&& cell_of) {
    table[0].push_back(std::move(heading));
    for (int i = 0; i < top.rows_size(); ++i) table[i + 1].push_back(cell_of(top.rows(i)));
  };
  const auto add_usage = [&](std::string_view heading, auto usage_of) {
    add_column(fmt::format("{:>6} {:>6}", heading, "%"), [&](const v1::TopRow& row) {
      const v1::Usage& usage = (row.*usage_of)();
      return fmt::format("{:>6} {:>5.1f}%", FormatRate(RateOf(usage)), usage.percent());
    });
  };
  add_usage(code ? "SELF" : top.in_cores() ? "CORES" : "RATE", &v1::TopRow::self);
  if (code) add_usage("TOTAL", &v1::TopRow::total);
  if (with_hosts) add_column("HOSTS", [](const auto& row) { return DescribeHosts(row.hosts()); });
  if (code) add_column("PROCESS", std::mem_fn(&v1::TopRow::process));
  if (top.by() == v1::GROUPING_FUNCTION) add_column("BINARY", std::mem_fn(&v1::TopRow::binary));
  if (top.by() == v1::GROUPING_PROCESS) add_column("PID", PidOf);
  const std::string& grouping = v1::Grouping_Name(top.by());
  add_column(grouping.substr(grouping.find('_') + 1), std::mem_fn(&v1::TopRow::name));
  return FormatTable(table);
}

// A template's name can fill a screen.
std::string CutLines(const std::string& text, size_t columns) {
  if (columns == 0) return text;
  std::string cut;
  for (const std::string_view line : Split(text, '\n')) {
    std::vector<size_t> characters;
    for (size_t i = 0; i < line.size(); ++i) {
      if ((line[i] & 0xc0) != 0x80) characters.push_back(i);
    }
    const bool fits = characters.size() <= columns;
    cut += fmt::format("{}{}\n", fits ? line : line.substr(0, characters[columns - 1]),
                       fits ? "" : "…");
  }
  return cut;
}

// A profd that does not count them gives only their weight.
std::string DescribeSamples(const v1::Top& top) {
  if (top.samples_taken() == 0 && top.total().samples() > 0) {
    return Counted(top.total().samples(), "weighted sample");
  }
  return Counted(top.samples_taken(), "sample");
}

Result<v1::TopOptions> ParseTopOptions(const Arguments& arguments) {
  v1::TopOptions options;
  PROFD_ASSIGN(const size_t by,
               arguments.Choice("--by", {"function", "process", "cgroup", "binary"}));
  options.set_by(static_cast<v1::Grouping>(v1::GROUPING_FUNCTION + by));
  PROFD_ASSIGN(const size_t order, arguments.Choice("--sort", {"self", "total"}));
  options.set_sort_by_total(order == 1);
  PROFD_ASSIGN(const int limit, arguments.Integer("--limit", kDefaultTopRows, 1, kMostTopRows));
  options.set_limit(limit);
  return options;
}

Result<int> RunTop(Session& session, const Arguments& arguments) {
  PROFD_ASSIGN(const v1::TopOptions options, ParseTopOptions(arguments));
  v1::SummarizeRequest request;
  *request.mutable_top() = options;
  const size_t columns = session.json ? 0 : TerminalColumns();
  if (columns > 0) {
    request.mutable_top()->set_points(std::clamp(
        columns - std::min(columns, kColumnsBesideSparkline), kFewestPoints, kMostPoints));
  }
  if (session.many_hosts) {
    request.mutable_top()->set_limit(std::clamp<size_t>(kRowsOfAllHosts / session.targets.size(),
                                                        options.limit(), kMostTopRows));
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
  if (!session.json) {
    session.console.Note(fmt::format("{}: {} of {}.", subject, DescribeSamples(top), top.event()));
  }
  const std::string rows =
      top.rows().empty() ? "" : CutLines(FormatRows(top, session.many_hosts), columns);
  return PrintSummary(session, arguments, summaries, answer, FormatTimeline(top) + rows);
}

}  // namespace

Command TopCommand() {
  return {.name = "top",
          .summary = "Show the hottest functions, processes, cgroups or binaries of a window",
          .groups = {WindowOptions(),
                     FilterOptions(),
                     {"Output",
                      {{"--by", "WHAT", "function, process, cgroup or binary [function]"},
                       {"--sort", "ORDER", "self, or total with callees [self]"},
                       {"--limit", "N", "At most this many rows, up to 2000 [20]"},
                       StrictOption()}}},
          .examples = R"(  profctl top
  profctl top --around 03:12 --by process
  profctl top --last 5m --unit api --sort total
  profctl --hosts-file web.txt top --json | jq '.top.rows[0]')",
          .run = RunTop};
}

}  // namespace profd::client
