#include "client/coverage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "lib/base/cpu_list.h"
#include "lib/base/proto_time.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

// The holes of one cause.
struct HoleTotal {
  google::protobuf::Timestamp start;
  google::protobuf::Timestamp end;
  std::set<int> cpus;
  std::set<int64_t> counts;
  uint64_t holes = 0;
  uint64_t sum = 0;
  int64_t least = std::numeric_limits<int64_t>::max();

  void Add(const v1::Hole& hole) {
    if (holes++ == 0) start = hole.start();
    if (NanosOf(hole.end()) > NanosOf(end)) end = hole.end();
    if (hole.has_cpu()) cpus.insert(hole.cpu());
    sum += hole.count();
    counts.insert(hole.count());
    least = std::min(least, hole.count());
  }
};

std::string DescribeCause(v1::HoleCause cause, const HoleTotal& total) {
  switch (cause) {
    case v1::HOLE_CAUSE_LOST_SAMPLES:
      return Counted(total.sum, "sample") + " lost to full rings (raise sampling.ring_memory)";
    case v1::HOLE_CAUSE_LOST_TRACKING:
      if (total.sum == 0) return "processes were briefly not tracked, so names may be missing";
      return Counted(total.sum, "tracking record") +
             " lost, so names may be missing (raise sampling.ring_memory)";
    case v1::HOLE_CAUSE_THROTTLED:
      return "the kernel throttled sampling (lower sampling.frequency)";
    case v1::HOLE_CAUSE_CPU_OFFLINE:
      return "CPU offline";
    case v1::HOLE_CAUSE_LOWER_FREQUENCY:
      return fmt::format("frequency lowered to {} Hz (see sampling.max_cpu_percent)", total.least);
    case v1::HOLE_CAUSE_SHORTER_STACKS:
      return fmt::format("stacks cut to {} (see sampling.max_cpu_percent)",
                         FormatSize(total.least));
    case v1::HOLE_CAUSE_CLOCK_STEP:
      return "the wall clock stepped by " + FormatDuration(static_cast<Nanos>(total.sum));
    case v1::HOLE_CAUSE_SUSPENDED:
      return "the host was suspended for " + FormatDuration(static_cast<Nanos>(total.sum));
    case v1::HOLE_CAUSE_NOT_RECORDING:
      return "profd was not recording";
    case v1::HOLE_CAUSE_EVICTED:
      return "evicted for its age or size (see buffer.* and history.*)";
    case v1::HOLE_CAUSE_DAMAGED:
      return "damaged on disk";
    case v1::HOLE_CAUSE_USER_SHARE:
      return fmt::format(
          "samples of user {} lack callers or names, since that user passed their share",
          fmt::join(total.counts, ", "));
    case v1::HOLE_CAUSE_LOST_NAMES:
      return fmt::format("the names of {} {} are missing", FormatCount(total.sum),
                         total.sum == 1 ? "binary" : "binaries");
    case v1::HOLE_CAUSE_NOT_KEPT:
      return "outside what was kept";
    case v1::HOLE_CAUSE_NO_WAITS:
      return "waits were not recorded";
    case v1::HOLE_CAUSE_FEWER_PASSES:
      return fmt::format("waits sampled as seldom as {} a second (see waits.max_cpu_percent)",
                         total.least == 1 ? "once" : fmt::format("{} times", total.least));
    default:
      return "missing for a cause that this profctl does not know";
  }
}

}  // namespace

std::string DescribeSpan(const google::protobuf::Timestamp& start,
                         const google::protobuf::Timestamp& end) {
  return FormatWallSpan(NanosOf(start), NanosOf(end));
}

std::vector<std::string> DescribeHoles(const google::protobuf::RepeatedPtrField<v1::Hole>& holes) {
  std::map<v1::HoleCause, HoleTotal> totals;
  for (const v1::Hole& hole : holes) totals[hole.cause()].Add(hole);
  std::vector<std::string> lines;
  for (const auto& [cause, total] : totals) {
    std::string line = DescribeCause(cause, total) + ": ";
    if (total.holes > 1) line += Counted(total.holes, "time") + " within ";
    line += DescribeSpan(total.start, total.end);
    if (!total.cpus.empty()) {
      line += ", on CPU " + FormatCpuList({total.cpus.begin(), total.cpus.end()});
    }
    lines.push_back(line);
  }
  return lines;
}

void WarnOfGaps(Console& console, const std::string& prefix, const v1::Coverage& coverage,
                const Warnings& warnings, std::string_view subject) {
  if (!coverage.complete()) {
    std::string text = fmt::format("{}{} is only partly covered", prefix, subject);
    for (const std::string& line : DescribeHoles(coverage.holes())) text += "\n  " + line;
    if (coverage.holes_omitted() > 0) {
      text += "\n  and " + Counted(coverage.holes_omitted(), "more hole");
    }
    console.Warn(text);
  }
  for (const std::string& warning : warnings) console.Warn(prefix + warning);
}

void NoteKeptWith(Console& console, const std::string& kept_with) {
  if (!kept_with.empty()) console.Note(fmt::format("Only what passed {} was kept.", kept_with));
}

}  // namespace profd::client
