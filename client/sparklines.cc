#include "client/sparklines.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "client/console.h"
#include "client/figures.h"
#include "lib/base/proto_time.h"
#include "lib/base/units.h"
#include "lib/query/messages.h"

namespace profd::client {
namespace {

// What a sparkline's label and figures take of its line.
constexpr size_t kColumnsBesideSparkline = 46;
constexpr size_t kFewestPoints = 12;
constexpr size_t kMostPoints = 120;
// A vital sign that stays below this many percent gets no line of its own.
constexpr double kCalmPercent = 1;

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
      if (value.value_or(0) > 0) {
        line += kBars[std::lround(std::min(*value / full, 1.0) * (std::size(kBars) - 1))];
      } else {
        line += value ? " " : "·";
      }
    }
    return line;
  }
};

}  // namespace

uint32_t SparklinePoints(size_t width) {
  return std::clamp(width - std::min(width, kColumnsBesideSparkline), kFewestPoints, kMostPoints);
}

std::string FormatSparklines(const v1::Top& top) {
  if (top.timeline().empty()) return "";
  Series usage;
  for (const v1::TimelinePoint& point : top.timeline()) {
    usage.Add(point.recorded() > 0 ? std::optional(RateOf(point.usage())) : std::nullopt);
  }
  const RateFormat format(usage.peak);
  std::vector<std::vector<std::string>> lines = {
      {UnitOf(top.in_cores(), top.event()), usage.Sparkline(usage.peak),
       "mean " + format(RateOf(top.total())), "peak " + format(usage.peak)}};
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
                     "mean " + FormatPercent(series.sum / series.known, 0),
                     "peak " + FormatPercent(series.peak, 0)});
  }

  const Nanos begin = NanosOf(top.timeline(0).start());
  const Nanos end = NanosOf(top.timeline().rbegin()->start()) + NanosOf(top.step());
  const std::string first = FormatTimeOfDay(begin, 0);
  const std::string last = FormatTimeOfDay(end, 0);
  const size_t rest = std::max(usage.values.size(), 2 * last.size() + 1) - last.size();
  lines.push_back({"", fmt::format("{:<{}}{}", first, rest, last)});
  if (!calm.empty()) lines.push_back({"under 1%", fmt::format("{}", fmt::join(calm, ", "))});
  return FormatTable(lines);
}

}  // namespace profd::client
