#include "daemon/keep/history/history_scan.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <optional>

#include "lib/base/file.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"
#include "lib/recording/segment_file.h"

namespace profd {
namespace {

// Knows only the sequence and the begin.
std::optional<SegmentInfo> ParseFileName(std::string_view name) {
  const auto parts = Split(name.substr(0, name.rfind('.')), '-');
  if (parts.size() != 2) return std::nullopt;
  const SegmentInfo info{.sequence = ParseInteger<uint64_t>(parts[0]).value_or(0),
                         .begin = ParseInteger<Nanos>(parts[1]).value_or(0)};
  if (info.FileName() != name) return std::nullopt;
  return info;
}

// If the same run wrote `next`, a damaged file is taken to have reached it. Its time is then
// declared damaged, where it would otherwise look evicted.
Result<SegmentInfo> Examine(const std::string& directory, SegmentInfo info,
                            const SegmentInfo* next) {
  const std::string path = JoinPath(directory, info.FileName());
  const bool run_went_on = next != nullptr && next->sequence == info.sequence + 1 &&
                           next->run_started <= info.begin && info.begin < next->begin;
  const auto file = ReadSegmentFile(path);
  if (!file.ok()) {
    struct stat status{};
    if (IsNewerFormat(file.error()) || IsShortage(file.error()) || !run_went_on ||
        stat(path.c_str(), &status) != 0) {
      return file.error();
    }
    return SegmentInfo{info.sequence,
                       next->boot_id,
                       info.begin,
                       next->begin,
                       next->wall_offset,
                       next->run_started,
                       static_cast<uint64_t>(status.st_size)};
  }
  const SegmentHeader& header = *file->segment.header;
  if (header.begin != info.begin) return Error{Code::kDataLoss, path + " is misnamed"};
  info.boot_id = header.host.boot_id;
  info.end = file->segment.end();
  info.wall_offset = header.wall_offset;
  info.run_started = header.run_started;
  info.bytes = file->bytes;
  if (!file->whole && run_went_on && next->boot_id == info.boot_id) info.end = next->begin;
  return info;
}

}  // namespace

Result<HistoryScan> ScanHistory(const std::string& directory) {
  HistoryScan scan;
  auto names = ListDirectory(directory);
  if (!names.ok() && names.error().code == Code::kNotFound) names = std::vector<std::string>();
  PROFD_TRY(names);

  const std::string catalog = JoinPath(directory, kCatalogName);
  std::map<uint64_t, SegmentInfo> rows;
  if (auto read = ReadCatalog(catalog); read.ok()) {
    for (SegmentInfo& row : *read) rows[row.sequence] = std::move(row);
  } else if (IsNewerFormat(read.error())) {
    return read.error().Within(catalog);
  } else if (IsShortage(read.error())) {
    return read.error();
  } else if (!IsPassing(read.error())) {
    scan.catalog_problem = read.error().message;
  }

  std::vector<SegmentInfo> files;
  for (const std::string& name : *names) {
    if (auto file = ParseFileName(name)) files.push_back(*std::move(file));
  }
  std::ranges::sort(files, std::greater(), &SegmentInfo::sequence);
  // A number that the catalog still has is not used again, even if its file is gone.
  if (!rows.empty()) scan.next_sequence = rows.rbegin()->first + 1;
  for (const SegmentInfo& file : files) {
    scan.next_sequence = std::max(scan.next_sequence, file.sequence + 1);
    const auto row = rows.find(file.sequence);
    if (row != rows.end() && row->second.begin == file.begin) {
      scan.segments.push_back(row->second);
      continue;
    }
    const auto info =
        Examine(directory, file, scan.segments.empty() ? nullptr : &scan.segments.back());
    if (info.ok()) {
      scan.segments.push_back(*info);
      scan.uncataloged.push_back(*info);
    } else if (IsNewerFormat(info.error()) || IsShortage(info.error())) {
      return info.error();
    } else if (info.error().code == Code::kDataLoss) {
      scan.useless.push_back(file);
    }  // After a mere read error the file stays, for the next start to try again.
  }
  std::ranges::reverse(scan.segments);
  return scan;
}

}  // namespace profd
