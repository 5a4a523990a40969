#include "client/top_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "client/console.h"
#include "client/figures.h"
#include "client/fitting.h"
#include "client/memory_text.h"
#include "client/sparklines.h"
#include "client/summaries.h"
#include "lib/base/text.h"
#include "lib/query/container_message.h"
#include "lib/query/messages.h"

namespace profd::client {
namespace {

using Rows = std::vector<const v1::TopRow*>;

constexpr int kMatchesShown = 3;
constexpr size_t kNarrowestColumn = 12;
constexpr size_t kColumnGap = 2;
// Fewer execs than either of these are shown only by parent.
constexpr uint64_t kStormExecs = 100;
constexpr double kStormExecsASecond = 2;
// A source with less of the storm is not named.
constexpr double kLeastSourcePercent = 5;
constexpr int kSourcesShown = 3;

struct Column {
  std::string heading;
  std::function<std::string(const v1::TopRow&)> text;
  bool number = false;
};

// Most short processes are never sampled, so there were at least that many.
std::string IdOrCount(int32_t id, uint32_t count, std::string_view noun) {
  return count > 1 ? fmt::format("{}+ {}", count, noun) : std::to_string(id);
}

std::string PidOf(const v1::TopRow& row) { return IdOrCount(row.pid(), row.processes(), "pids"); }
std::string TidOf(const v1::TopRow& row) { return IdOrCount(row.tid(), row.threads(), "tids"); }
std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }
std::string UserOf(const v1::TopRow& row) { return OrDash(row.user()); }
std::string ImageOf(const v1::TopRow& row) { return OrDash(row.container().image()); }
std::string PodOf(const v1::TopRow& row) { return OrDash(ContainerFrom(row.container()).Pod()); }
std::string ShortIdOf(const v1::TopRow& row) {
  const v1::Container& container = row.container();
  if (container.id().empty()) return container.name().empty() ? "-" : "several";
  return container.id().substr(0, kShortContainerId);
}
std::string ProcessOf(const v1::TopRow& row) { return ProgramLabel(row.process(), row.script()); }
std::string OwnLabelOf(const v1::TopRow& row) { return ProgramLabel(row.name(), row.script()); }

std::string LineOf(const v1::TopRow& row) {
  return row.line() == 0 ? "-" : fmt::format("{}:{}", BaseName(row.file()), row.line());
}

std::string HolderOf(const v1::TopRow& row) {
  return row.holders() > 1 ? fmt::format("{} +{}", row.holder(), row.holders() - 1) : row.holder();
}

std::vector<std::string> StepsOf(const v1::TopRow& row) {
  // A wait is named after its site. What lies beyond the call that it made says little.
  const auto site = std::find(row.frames().rbegin(), row.frames().rend(), row.name());
  const auto end = site == row.frames().rbegin() || site == row.frames().rend() ? row.frames().end()
                                                                                : site.base() + 1;
  return JoinRecursion(std::vector(row.frames().begin(), end));
}

std::vector<Column> UsageColumns(const v1::Top& top, const Rows& rows, bool by_total) {
  double largest = 0;
  for (const v1::TopRow* row : rows) {
    largest = std::max(largest, RateOf(by_total ? row->total() : row->self()));
  }
  std::vector<Column> columns;
  const auto add = [&, format = RateFormat(largest)](const char* heading, auto usage) {
    columns.push_back(
        {heading, [=](const auto& row) { return format(RateOf((row.*usage)())); }, true});
    columns.push_back(
        {"%", [=](const auto& row) { return FormatPercent((row.*usage)().percent()); }, true});
  };
  const bool code = top.by() == v1::GROUPING_FUNCTION || top.by() == v1::GROUPING_BINARY ||
                    top.by() == v1::GROUPING_LINE;
  add(code               ? "SELF"
      : top.in_threads() ? "THREADS"
      : top.in_cores()   ? "CORES"
                         : "RATE",
      &v1::TopRow::self);
  if (code) add("TOTAL", &v1::TopRow::total);
  if (top.in_threads() && top.by() != v1::GROUPING_REASON) {
    columns.push_back({"REASON", std::mem_fn(&v1::TopRow::reason)});
  }
  if (std::ranges::any_of(rows, [](const v1::TopRow* row) { return !row->holder().empty(); })) {
    columns.push_back({"HOLDER", HolderOf});
  }
  if (!rows.front()->hosts().empty()) {
    columns.push_back({"HOSTS", [](const auto& row) { return DescribeHosts(row.hosts()); }});
  }
  return columns;
}

// The row's own name comes last, since it may be very long.
std::vector<Column> NameColumns(v1::Grouping by, const Rows& rows) {
  const auto name = std::mem_fn(&v1::TopRow::name);
  const Column process{"PROCESS", ProcessOf};
  const Column pid{"PID", PidOf, true};
  const Column user{"USER", UserOf};
  switch (by) {
    case v1::GROUPING_PROCESS:
      return {pid, user, {"PROCESS", OwnLabelOf}};
    case v1::GROUPING_THREAD:
      return {{"TID", TidOf, true}, pid, user, process, {"THREAD", name}};
    case v1::GROUPING_PARENT:
      return {{"EXECS", [](const auto& row) { return FormatCount(row.execs()); }, true},
              {"CHILD", std::mem_fn(&v1::TopRow::process)},
              {"PPID", PidOf, true},
              {"PARENT", OwnLabelOf}};
    case v1::GROUPING_USER:
      return {process, {"USER", name}};
    case v1::GROUPING_STACK:
      return {process, {"STACK", [](const auto& row) { return FitPath(StepsOf(row), 0); }}};
    case v1::GROUPING_REASON:
      return {process, {"REASON", name}};
    case v1::GROUPING_CGROUP:
      return {{"CGROUP", name}};
    case v1::GROUPING_CONTAINER: {
      std::vector<Column> columns = {{"ID", ShortIdOf}, process, {"IMAGE", ImageOf}};
      if (std::ranges::any_of(rows,
                              [](const auto* row) { return !row->container().pod().empty(); }))
        columns.push_back({"POD", PodOf});
      columns.push_back({"CONTAINER", name});
      return columns;
    }
    case v1::GROUPING_POD:
      return {process, {"POD", name}};
    case v1::GROUPING_BINARY:
      return {process, {"BINARY", name}};
    case v1::GROUPING_LINE:
      return {process, {"LINE", LineOf}, {"FUNCTION", name}};
    default:
      return {process, {"BINARY", std::mem_fn(&v1::TopRow::binary)}, {"FUNCTION", name}};
  }
}

// Narrows the widest columns of names until all fit. The last may be twice as wide as the others.
std::vector<size_t> WidthsOf(const std::vector<Column>& columns, const Rows& rows, size_t width) {
  std::vector<size_t> widths;
  size_t used = 0;
  for (const Column& column : columns) {
    size_t widest = column.heading.size();
    for (const v1::TopRow* row : rows) {
      widest = std::max(widest, CharactersIn(Printable(column.text(*row))));
    }
    widths.push_back(width == 0 ? widest : std::min(widest, width));
    used += widths.back() + kColumnGap;
  }
  for (; width > 0 && used > width + kColumnGap; --used) {
    size_t* narrowed = nullptr;
    size_t most = 0;
    for (size_t i = 0; i < columns.size(); ++i) {
      const size_t size = i + 1 < columns.size() ? 2 * widths[i] : widths[i];
      if (columns[i].number || widths[i] <= kNarrowestColumn || size <= most) continue;
      most = size;
      narrowed = &widths[i];
    }
    if (narrowed == nullptr) break;
    --*narrowed;
  }
  return widths;
}

// Each stack keeps the innermost step that tells it from those most like it.
std::vector<std::string> FitStacks(const Rows& rows, size_t width) {
  std::vector<std::vector<std::string>> stacks;
  for (const v1::TopRow* row : rows) stacks.push_back(StepsOf(*row));
  std::vector<std::string> paths;
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::vector<std::string>& own = stacks[i];
    size_t shared = 0;
    for (size_t other = 0; other < rows.size(); ++other) {
      if (other == i || rows[other]->process() != rows[i]->process() ||
          rows[other]->script() != rows[i]->script()) {
        continue;
      }
      const auto differs =
          std::mismatch(own.rbegin(), own.rend(), stacks[other].rbegin(), stacks[other].rend());
      if (differs.first != own.rend())
        shared = std::max<size_t>(shared, differs.first - own.rbegin());
    }
    paths.push_back(FitPath(own, width, own.size() - 1 - shared));
  }
  return paths;
}

// With callers or callees, the functions that were matched come first, in the same columns.
std::string FormatRows(const v1::Top& top, const v1::TopOptions& options, size_t width) {
  const size_t matches = std::min(top.matched_size(), kMatchesShown);
  Rows rows(top.matched().pointer_begin(), top.matched().pointer_begin() + matches);
  rows.insert(rows.end(), top.rows().pointer_begin(), top.rows().pointer_end());
  if (rows.empty()) return "";
  std::vector<Column> columns = UsageColumns(top, rows, options.sort_by_total());
  std::ranges::move(NameColumns(top.by(), rows), std::back_inserter(columns));
  const std::vector<size_t> widths = WidthsOf(columns, rows, width);

  std::vector<std::vector<std::string>> table;
  const auto add_line = [&](auto&& text_of) {
    std::vector<std::string>& line = table.emplace_back();
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string& text = text_of(columns[i]);
      line.push_back(columns[i].number ? fmt::format("{:>{}}", text, widths[i])
                                       : Shorten(text, widths[i]));
    }
  };
  const bool fit_stacks = top.by() == v1::GROUPING_STACK && width > 0;
  const auto stacks = fit_stacks ? FitStacks(rows, widths.back()) : std::vector<std::string>();
  add_line(std::mem_fn(&Column::heading));
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i == matches && matches > 0) {
      table.emplace_back();
      add_line(std::mem_fn(&Column::heading));
      table.back().back() = options.has_callers() ? "CALLER" : "CALLEE";
    }
    add_line([&](const Column& column) { return column.text(*rows[i]); });
    if (fit_stacks) table.back().back() = stacks[i];
  }
  return FormatTable(table);
}

std::string FormatIdle(const v1::Top& top) {
  if (top.idle_threads() == 0) return "";
  return fmt::format("{} left out as idle ({} on average); --idle lists them\n",
                     Counted(top.idle_threads(), "thread"), FormatRate(top.idle().threads()));
}

std::string FormatStorm(const v1::Top& top, size_t width) {
  const auto execs = static_cast<double>(top.execs());
  const double rate = execs / std::max(ToSeconds(NanosOf(top.recorded())), 1e-3);
  if (top.execs() < kStormExecs || rate < kStormExecsASecond) return "";
  const std::string count = FormatCount(top.execs());
  std::string text = fmt::format("{} execs, {} a second\n", count, FormatCount(std::llround(rate)));
  for (int i = 0; i < std::min(top.exec_sources_size(), kSourcesShown); ++i) {
    const v1::ExecSource& source = top.exec_sources(i);
    if (i > 0 && PercentOf(static_cast<double>(source.execs()), execs) < kLeastSourcePercent) break;
    const std::string from =
        fmt::format("from {} ({}),", ProgramLabel(source.name(), source.script()),
                    source.pid() == 0 ? "several pids" : fmt::format("pid {}", source.pid()));
    std::string start = FormatCount(source.execs());
    for (const std::string& line :
         Flow({from, "most often " + source.program()}, " ", WidthAfter(width, count.size() + 1))) {
      text += fmt::format("{:>{}} {}\n", std::exchange(start, ""), count.size(), line);
    }
  }
  return text;
}

}  // namespace

std::string FormatTop(const v1::Top& top, const v1::TopOptions& options, size_t width) {
  std::vector parts = {FormatRows(top, options, width), FormatIdle(top), FormatStorm(top, width),
                       FormatMemory(top), FormatSparklines(top)};
  std::erase(parts, "");
  return CutLines(fmt::format("{}", fmt::join(parts, "\n")), width);
}

}  // namespace profd::client
