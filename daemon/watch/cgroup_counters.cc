#include "daemon/watch/cgroup_counters.h"

#include <algorithm>
#include <charconv>

namespace profd {
namespace {

using Count = CgroupCounters::Count;

Count LeadingNumber(std::string_view text) {
  uint64_t number = 0;
  const bool found =
      std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return found ? Count(number) : std::nullopt;
}

Count NumberAfter(std::string_view text, std::string_view key) {
  const size_t place = text.find(key);
  return place == std::string_view::npos ? std::nullopt
                                         : LeadingNumber(text.substr(place + key.size()));
}

// io.stat has a line for each device.
uint64_t SumAfter(std::string_view text, std::string_view key) {
  uint64_t sum = 0;
  for (size_t place = 0; (place = text.find(key, place)) != std::string_view::npos;) {
    place += key.size();
    sum += LeadingNumber(text.substr(place)).value_or(0);
  }
  return sum;
}

// Negative if either is missing. The sums of io.stat fall when a device is removed.
double CountRise(Count before, Count after) {
  if (!before || !after) return -1;
  return static_cast<double>(*after - std::min(*before, *after));
}

}  // namespace

std::optional<uint64_t> ReadCpuUsage(RecentFiles& files, const std::string& directory) {
  return NumberAfter(files.Read(directory + "/cpu.stat").value_or(""), "usage_usec ");
}

CgroupCounters ReadCgroupCounters(RecentFiles& files, const std::string& directory) {
  const auto text_of = [&](const char* name) { return files.Read(directory + name).value_or(""); };
  CgroupCounters counters;
  const std::string_view cpu = text_of("/cpu.stat");
  counters.cpu_usec = NumberAfter(cpu, "usage_usec ");
  counters.periods = NumberAfter(cpu, "nr_periods ");
  counters.throttled_periods = NumberAfter(cpu, "nr_throttled ");
  // The first total is that of the line "some".
  counters.cpu_stall_usec = NumberAfter(text_of("/cpu.pressure"), "total=");
  counters.memory_stall_usec = NumberAfter(text_of("/memory.pressure"), "total=");
  counters.io_stall_usec = NumberAfter(text_of("/io.pressure"), "total=");
  const std::optional<std::string_view> io = files.Read(directory + "/io.stat");
  counters.bytes_read = io ? Count(SumAfter(*io, " rbytes=")) : std::nullopt;
  counters.bytes_written = io ? Count(SumAfter(*io, " wbytes=")) : std::nullopt;
  counters.memory = LeadingNumber(text_of("/memory.current"));
  counters.oom_kills =
      counters.memory ? NumberAfter(text_of("/memory.events"), "oom_kill ") : std::nullopt;
  return counters;
}

double ReadMemoryLimit(RecentFiles& files, const std::string& directory) {
  return CountRise(0, LeadingNumber(files.Read(directory + "/memory.max").value_or("")));
}

CgroupSigns SignsBetween(const CgroupCounters& before, const CgroupCounters& after, Nanos span) {
  const auto rise = [&](Count CgroupCounters::* count) {
    return CountRise(before.*count, after.*count);
  };
  const auto rate = [&](Count CgroupCounters::* count, double unit) {
    return rise(count) < 0 ? -1 : rise(count) * unit / ToSeconds(span);
  };
  const auto pressure = [&](Count CgroupCounters::* stall) {
    return std::min(rate(stall, 100 * ToSeconds(kMicrosecond)), 100.0);
  };
  const double throttled = rise(&CgroupCounters::throttled_periods);
  const double periods = std::max({rise(&CgroupCounters::periods), throttled, 1.0});
  return {.cores = rate(&CgroupCounters::cpu_usec, ToSeconds(kMicrosecond)),
          .throttled = throttled < 0 ? -1 : 100 * throttled / periods,
          .cpu_pressure = pressure(&CgroupCounters::cpu_stall_usec),
          .memory_pressure = pressure(&CgroupCounters::memory_stall_usec),
          .io_pressure = pressure(&CgroupCounters::io_stall_usec),
          .read_rate = rate(&CgroupCounters::bytes_read, 1),
          .write_rate = rate(&CgroupCounters::bytes_written, 1),
          .memory = CountRise(0, after.memory),
          .oom_kills = rise(&CgroupCounters::oom_kills)};
}

}  // namespace profd
