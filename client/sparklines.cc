#include "client/sparklines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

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

using Host = v1::VitalSigns;
using Cgroup = v1::CgroupVitalSigns;

template <typename Signs>
struct Sign {
  std::string_view name;
  bool (Signs::*has)() const;
  double (Signs::*get)() const;
};

constexpr Sign<Host> kHostSigns[] = {
    {"CPU busy", &Host::has_cpu_busy, &Host::cpu_busy},
    {"steal", &Host::has_cpu_steal, &Host::cpu_steal},
    {"I/O wait", &Host::has_cpu_iowait, &Host::cpu_iowait},
    {"CPU pressure", &Host::has_cpu_pressure, &Host::cpu_pressure},
    {"memory pressure", &Host::has_memory_pressure, &Host::memory_pressure},
    {"I/O pressure", &Host::has_io_pressure, &Host::io_pressure}};

constexpr Sign<Cgroup> kCgroupCores = {"cores used", &Cgroup::has_cores, &Cgroup::cores};
constexpr Sign<Cgroup> kCgroupPercentages[] = {
    {"throttled", &Cgroup::has_throttled, &Cgroup::throttled},
    {"CPU pressure", &Cgroup::has_cpu_pressure, &Cgroup::cpu_pressure},
    {"memory pressure", &Cgroup::has_memory_pressure, &Cgroup::memory_pressure},
    {"I/O pressure", &Cgroup::has_io_pressure, &Cgroup::io_pressure}};
constexpr Sign<Cgroup> kCgroupMemory = {"memory", &Cgroup::has_memory_bytes, &Cgroup::memory_bytes};
constexpr Sign<Cgroup> kCgroupTransfers[] = {
    {"read", &Cgroup::has_read_bytes_per_second, &Cgroup::read_bytes_per_second},
    {"written", &Cgroup::has_written_bytes_per_second, &Cgroup::written_bytes_per_second}};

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

std::string FormatBytes(double bytes) { return FormatSize(std::llround(bytes)); }

// Adds the vital signs of the host or of a cgroup to a table.
class SignLines {
 public:
  SignLines(const v1::Top& top, std::vector<std::vector<std::string>>& lines)
      : top_(top), lines_(lines) {}

  void AddHost() {
    if (top_.no_cgroup() == v1::NO_CGROUP_SEVERAL) {
      lines_.push_back({"whole host", "since the filter matches several cgroups"});
    } else if (top_.no_cgroup() != v1::NO_CGROUP_UNSPECIFIED) {
      lines_.push_back({"whole host", "since the cgroup has no readings"});
    }
    for (const Sign<Host>& sign : kHostSigns) {
      AddPercentage(sign.name, SeriesOf(&v1::TimelinePoint::vitals, sign));
    }
  }

  void AddCgroup() {
    lines_.push_back({"cgroup", top_.cgroup()});
    if (const Series cores = SeriesOf(kCgroupCores); cores.known > 0) {
      AddLine(kCgroupCores.name, cores, cores.peak, RateFormat(cores.peak));
    }
    for (const Sign<Cgroup>& sign : kCgroupPercentages) AddPercentage(sign.name, SeriesOf(sign));
    AddMemory();
    for (const Sign<Cgroup>& sign : kCgroupTransfers) {
      const Series bytes = SeriesOf(sign);
      if (bytes.peak == 0) continue;
      lines_.push_back({std::string(sign.name), bytes.Sparkline(bytes.peak),
                        "peak " + FormatBytes(bytes.peak) + "/s"});
    }
  }

  const std::vector<std::string_view>& calm() const { return calm_; }

 private:
  template <typename Signs>
  Series SeriesOf(const Signs& (v1::TimelinePoint::*part)() const, const Sign<Signs>& sign) const {
    Series series;
    for (const v1::TimelinePoint& point : top_.timeline()) {
      const Signs& signs = (point.*part)();
      series.Add((signs.*sign.has)() ? std::optional((signs.*sign.get)()) : std::nullopt);
    }
    return series;
  }
  Series SeriesOf(const Sign<Cgroup>& sign) const {
    return SeriesOf(&v1::TimelinePoint::cgroup_vitals, sign);
  }

  void AddLine(std::string_view name, const Series& series, double full, const auto& format) {
    lines_.push_back({std::string(name), series.Sparkline(full),
                      "mean " + format(series.sum / series.known), "peak " + format(series.peak)});
  }

  void AddPercentage(std::string_view name, const Series& series) {
    if (series.known == 0) return;
    if (series.peak < kCalmPercent) return calm_.push_back(name);
    AddLine(name, series, 100, [](double percent) { return FormatPercent(percent, 0); });
  }

  // A full bar is the limit, if there is one.
  void AddMemory() {
    const Series memory = SeriesOf(kCgroupMemory);
    if (memory.known == 0) return;
    double limit = 0;
    for (const v1::TimelinePoint& point : top_.timeline()) {
      const Cgroup& signs = point.cgroup_vitals();
      if (signs.has_memory_bytes()) limit = signs.memory_limit_bytes();
    }
    lines_.push_back(
        {std::string(kCgroupMemory.name), memory.Sparkline(std::max(limit, memory.peak)),
         "peak " + FormatBytes(memory.peak) + (limit > 0 ? " of " + FormatBytes(limit) : "")});
  }

  const v1::Top& top_;
  std::vector<std::vector<std::string>>& lines_;
  std::vector<std::string_view> calm_;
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
  SignLines signs(top, lines);
  top.cgroup().empty() ? signs.AddHost() : signs.AddCgroup();
  const std::vector<std::string_view>& calm = signs.calm();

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
