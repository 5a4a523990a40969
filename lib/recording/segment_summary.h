// What each program did in each second of a segment. It is stored with the segment, so that a long
// window can be scanned without decoding samples. docs/formats.md has the encoding.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "lib/recording/container.h"
#include "lib/recording/hole.h"
#include "lib/recording/wait.h"

namespace profd {

inline constexpr Nanos kSummaryStep = kSecond;  // Steps begin at its multiples.
inline constexpr Nanos kLongestSummary = kHour;
inline constexpr size_t kMostSummarySeries = 512;
inline constexpr size_t kMostSummaryPids = 16;

// The numbers are stored on disk. Values are seconds of thread time, unless a comment says more.
enum class Signal : uint8_t {
  kCpu,
  kFunctionCpu,  // The part of that in one function and the libraries that it calls.
  kWait,         // Waits that idle threads are never in.
  kLongWait,     // The part of those that lasted a quarter of a second.
  kIdleWait,     // Waits that idle threads are in too.
  kNewbornCpu,   // Of the program's descendants, in their first second.
  kExecs,        // A count, by its descendants.
  kResident,     // The MiB of one process, or 0 where there is no reading.
  kEnds,         // A count of processes that had lived and worked for a while.
  kOomKills,     // A count for the host.
  kSteal,        // Seconds of the whole host's time.
  kMemoryStall,  // Seconds in which some task of the cgroup or the host waited for memory.
};

// The processes of one name and script. Printable.
struct ProgramName {
  std::string name;
  std::string script;

  auto operator<=>(const ProgramName&) const = default;
};

struct SeriesKey {
  ProgramName program;  // Empty for the host.
  std::string cgroup;
  Signal signal = Signal::kCpu;
  WaitReason reason = WaitReason::kRunning;
  std::string detail;  // A function, or the pid for kResident. May be empty.

  auto operator<=>(const SeriesKey&) const = default;
};

struct SegmentSummary {
  struct Series {
    SeriesKey key;
    std::vector<int32_t> pids;  // Up to kMostSummaryPids of them.
    std::vector<float> values;  // By step. Stored to a hundredth.
  };

  Nanos begin = 0;
  Nanos end = 0;
  std::vector<Series> series;
  std::vector<Hole> holes;                      // Those of waits too.
  std::vector<std::string> remarks;             // Why data is missing. Printable.
  std::map<std::string, Container> containers;  // By the series' cgroups. Only those with names.

  // That of a series' cgroup.
  Container ContainerAt(const std::string& cgroup) const;
  Nanos first_step() const { return begin / kSummaryStep; }
  size_t steps() const { return (end + kSummaryStep - 1) / kSummaryStep - first_step(); }
};

// For the last part of a segment's last block. It ends in its own size and checksum.
std::string EncodeSummary(const SegmentSummary& summary);
Result<SegmentSummary> DecodeSummary(std::string_view part);

// From the end of a segment file that has that many bytes. Empty if it has none, or a damaged one.
std::optional<SegmentSummary> ReadSummaryOfFile(const std::string& path, uint64_t bytes);

}  // namespace profd
