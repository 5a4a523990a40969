#include "daemon/keep/history/segment_index.h"

#include <algorithm>

#include "lib/base/log.h"
#include "lib/base/shortage.h"
#include "lib/recording/segment_file.h"

namespace profd {
namespace {

Nanos SaturatingDifference(Nanos a, Nanos b) {
  Nanos difference = 0;
  if (!__builtin_sub_overflow(a, b, &difference)) return difference;
  return b < 0 ? kNever : -kNever;
}

}  // namespace

// A reference holds this and no descriptor; the file is not deleted while it is shared.
struct SegmentIndex::File {
  std::string path;
  std::shared_ptr<std::atomic<uint64_t>> damaged_total;
  std::atomic<bool> reported = false;

  Result<Segment> Load(uint64_t bytes, Nanos end) {
    auto file = ReadSegmentFile(path, bytes);
    if (!file.ok() && IsShortage(file.error())) return file.error();
    if ((!file.ok() || file->segment.end() < end) && !reported.exchange(true)) {
      ++*damaged_total;
      Log(LogLevel::kWarning, "history: {}",
          file.ok() ? path + ": part of it is damaged" : file.error().message);
    }
    if (!file.ok()) return file.error();
    return std::move(file->segment);
  }
};

std::vector<BootSpan> SegmentIndex::Boots() const {
  const std::lock_guard lock(mutex_);
  std::vector<BootSpan> spans;
  for (const Boot& boot : boots_) {
    const SegmentInfo& first = boot.entries.begin()->second.info;
    const SegmentInfo& last = boot.entries.rbegin()->second.info;
    spans.push_back({boot.id, first.begin, last.end, first.begin + first.wall_offset,
                     last.end + last.wall_offset});
  }
  return spans;
}

std::vector<SegmentRef> SegmentIndex::Overlapping(const Boot& boot, Nanos begin, Nanos end) {
  std::vector<SegmentRef> found;
  auto next = boot.entries.upper_bound(begin);
  if (next != boot.entries.begin()) --next;
  for (; next != boot.entries.end() && next->first < end; ++next) {
    const SegmentInfo& info = next->second.info;
    if (info.end <= begin) continue;
    found.push_back({info.begin, info.end, info.wall_offset, info.run_started,
                     [file = next->second.file, bytes = info.bytes, until = info.end] {
                       return file->Load(bytes, until);
                     },
                     [file = next->second.file, bytes = info.bytes] {
                       return ReadSummaryOfFile(file->path, bytes);
                     }});
  }
  return found;
}

std::vector<SegmentRef> SegmentIndex::Find(const std::string& boot_id, Nanos begin,
                                           Nanos end) const {
  const std::lock_guard lock(mutex_);
  const auto boot = std::ranges::find(boots_, boot_id, &Boot::id);
  if (boot == boots_.end()) return {};
  return Overlapping(*boot, begin, end);
}

std::vector<SegmentRef> SegmentIndex::FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                                     Nanos wall_end) const {
  const std::lock_guard lock(mutex_);
  const auto boot = std::ranges::find(boots_, boot_id, &Boot::id);
  if (boot == boots_.end()) return {};
  auto found = Overlapping(*boot, SaturatingDifference(wall_begin, boot->greatest_offset),
                           SaturatingDifference(wall_end, boot->least_offset));
  std::erase_if(found, [&](const SegmentRef& ref) {
    return ref.end + ref.wall_offset <= wall_begin || ref.begin + ref.wall_offset >= wall_end;
  });
  return found;
}

void SegmentIndex::Account(const SegmentInfo& info, int sign) {
  totals_.segments += sign;
  totals_.bytes += sign * info.bytes;
  totals_.footprint += sign * DiskFootprint(info.bytes);
  // Unsigned, so that absurd spans from damaged files wrap.
  totals_.duration =
      static_cast<Nanos>(totals_.duration + sign * static_cast<uint64_t>(info.end - info.begin));
}

bool SegmentIndex::Put(const SegmentInfo& info) {
  const std::lock_guard lock(mutex_);
  auto boot = std::ranges::find(boots_, info.boot_id, &Boot::id);
  if (boot == boots_.end()) {
    boot = boots_.insert(boot, {info.boot_id, {}, info.wall_offset, info.wall_offset});
  }
  boot->least_offset = std::min(boot->least_offset, info.wall_offset);
  boot->greatest_offset = std::max(boot->greatest_offset, info.wall_offset);
  Entry& entry = boot->entries[info.begin];
  if (entry.file) {
    if (entry.info.sequence != info.sequence) return false;
    Account(entry.info, -1);
  } else {
    entry.file = std::make_shared<File>();
    entry.file->path = JoinPath(directory_, info.FileName());
    entry.file->damaged_total = damaged_;
  }
  entry.info = info;
  Account(info, 1);
  return true;
}

std::weak_ptr<const void> SegmentIndex::Erase(const SegmentInfo& info) {
  const std::lock_guard lock(mutex_);
  const auto boot = std::ranges::find(boots_, info.boot_id, &Boot::id);
  if (boot == boots_.end()) return {};
  const auto node = boot->entries.extract(info.begin);
  if (node.empty()) return {};
  if (boot->entries.empty()) boots_.erase(boot);
  Account(node.mapped().info, -1);
  return node.mapped().file;
}

std::optional<SegmentInfo> SegmentIndex::Oldest() const {
  const std::lock_guard lock(mutex_);
  if (boots_.empty()) return std::nullopt;
  return boots_.front().entries.begin()->second.info;
}

std::vector<SegmentInfo> SegmentIndex::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<SegmentInfo> all;
  for (const Boot& boot : boots_) {
    for (const auto& [begin, entry] : boot.entries) all.push_back(entry.info);
  }
  return all;
}

SegmentIndex::Totals SegmentIndex::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace profd
