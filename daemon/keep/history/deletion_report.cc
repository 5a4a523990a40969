#include "daemon/keep/history/deletion_report.h"

#include <fmt/core.h>

#include <utility>

#include "lib/base/rfc3339.h"
#include "lib/base/units.h"

namespace profd {

void DeletionReport::Add(const SegmentInfo& info, const std::string& reason) {
  Tally& tally = tallies_[reason];
  if (tally.segments++ == 0) tally.wall_begin = info.begin + info.wall_offset;
  tally.wall_end = info.end + info.wall_offset;
  tally.bytes += DiskFootprint(info.bytes);
}

std::string DeletionReport::LineOf(const std::string& reason, const Tally& tally) {
  return fmt::format("history: deleted {} segment{} ({}), recorded from {} to {}: {}",
                     tally.segments, tally.segments == 1 ? "" : "s", FormatSize(tally.bytes),
                     Rfc3339(tally.wall_begin), Rfc3339(tally.wall_end), reason);
}

std::vector<std::string> DeletionReport::TakeDue(Nanos now) {
  std::vector<std::string> lines;
  for (auto& [reason, tally] : tallies_) {
    if (tally.segments == 0 || now < tally.due) continue;
    lines.push_back(LineOf(reason, tally));
    tally = {.due = now + kHour};
  }
  std::erase_if(tallies_, [&](const auto& entry) { return entry.second.due <= now; });
  return lines;
}

std::vector<std::string> DeletionReport::TakeAll() {
  std::vector<std::string> lines;
  for (const auto& [reason, tally] : std::exchange(tallies_, {})) {
    if (tally.segments > 0) lines.push_back(LineOf(reason, tally));
  }
  return lines;
}

}  // namespace profd
