#include "daemon/keep/history/history_writer.h"

#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "daemon/keep/history/history_scan.h"
#include "lib/base/log.h"
#include "lib/recording/segment_file.h"

namespace profd {
namespace {

std::string RunOf(const SegmentInfo& info) {
  return fmt::format("{} {}", info.boot_id, info.run_started);
}

// How long its run had lasted when the segment ended.
Nanos TimeIntoRun(const SegmentInfo& info) {
  return std::clamp<Nanos>(info.end - info.run_started, 0, kGreatestAge);
}

std::string OverDiskLimit(const HistoryConfig& config) {
  return fmt::format("history.disk ({}) was reached", FormatSize(config.disk));
}

}  // namespace

HistoryWriter::HistoryWriter(std::string directory, HistoryOptions options, SegmentIndex& index)
    : directory_(std::move(directory)),
      options_(std::move(options)),
      index_(index),
      runs_(JoinPath(directory_, "ages"), *options_.disk,
            [this] { return options_.now().monotonic; }) {}

Status HistoryWriter::Load() {
  PROFD_ASSIGN(HistoryScan scan, ScanHistory(directory_));
  PROFD_TRY(runs_.Load());
  DateRuns(scan.segments);
  for (const SegmentInfo& info : scan.segments) {
    if (!index_.Put(info)) scan.useless.push_back(info);
  }
  for (const SegmentInfo& info : scan.useless) {
    Log(LogLevel::kWarning, "history: removing {}, which holds nothing of use", info.FileName());
    index_.CountDamage();
    evicted_.push_back({JoinPath(directory_, info.FileName())});
  }
  next_sequence_ = scan.next_sequence;
  uncataloged_ = std::move(scan.uncataloged);
  catalog_due_ = !uncataloged_.empty();
  catalog_sound_ = scan.catalog_problem.empty();
  // There is no catalog until the first segment has ended.
  if (!catalog_sound_ && uncataloged_.size() > 1) {
    ++catalog_rebuilds_;
    Log(LogLevel::kWarning, "history: rebuilt the catalog from {} files ({})", uncataloged_.size(),
        scan.catalog_problem);
  }
  return {};
}

Status HistoryWriter::OpenFileIfNeeded() {
  struct stat status{};
  const auto intact = [&] {
    return fstat(open_->file.fd.get(), &status) == 0 && status.st_nlink > 0 &&
           static_cast<uint64_t>(status.st_size) >= open_->written.bytes;
  };
  if (open_->file.fd.valid() && intact()) return {};
  PROFD_TRY(options_.disk->MakeDirectory(directory_));
  PROFD_ASSIGN(open_->file, options_.disk->Open(JoinPath(directory_, open_->info.FileName())));
  if (!intact()) open_->written = open_->synced = {};  // Someone deleted it.
  return {};
}

// After a failed sync the kernel may have dropped the data, so it has to be written again.
Error HistoryWriter::Rewind(const Error& error) {
  open_->written = open_->synced;
  open_->file = {};
  unsynced_since_.reset();
  return error;
}

Status HistoryWriter::Append(const Segment& segment, const HistoryConfig& config) {
  if (open_ && open_->header != segment.header) EndSegment();
  if (!open_) {
    const SegmentHeader& header = *segment.header;
    open_ = OpenSegment{segment.header,
                        {next_sequence_++, header.host.boot_id, header.begin, header.begin,
                         header.wall_offset, header.run_started}};
  }
  if (open_->outgrown || open_->written.blocks == segment.blocks.size()) return {};
  PROFD_TRY(OpenFileIfNeeded());

  const std::string bytes = EncodeSegment(segment, open_->written.blocks);
  const uint64_t size = open_->written.bytes + bytes.size();
  if (DiskFootprint(size) > config.disk) {
    open_->outgrown = true;
    warning_ = fmt::format(
        "history.disk ({}) is less than one segment takes, so the history has gaps; raise it",
        FormatSize(config.disk));
    return {};
  }
  const uint64_t growth = DiskFootprint(size) - DiskFootprint(open_->info.bytes);
  while (index_.totals().footprint + growth > config.disk) {
    const auto oldest = OldestEnded();
    if (!oldest) break;
    Evict(*oldest, OverDiskLimit(config));
  }
  PROFD_TRY(MakeRoom(growth));

  const Status written = options_.disk->Write(open_->file, open_->written.bytes, bytes);
  if (!written.ok()) return Rewind(written.error());
  open_->written = {segment.blocks.size(), size};
  if (!unsynced_since_) unsynced_since_ = MonotonicNow();
  open_->info.end = segment.end();
  open_->info.bytes = size;
  index_.Put(open_->info);
  if (open_->info.boot_id == options_.boot_id) {
    runs_.SetBirth(RunOf(open_->info), open_->info.run_started);
  }
  return {};
}

// On a tight disk the history rotates within what it has. But when something else has taken much
// more than that, the history is the evidence, and giving it up would not save the host.
Status HistoryWriter::MakeRoom(uint64_t bytes) {
  PROFD_TRY(DeleteEvicted());
  PROFD_ASSIGN(const DiskSpace space, options_.disk->Space(directory_));
  const uint64_t shortfall = space.Shortfall(bytes);
  if (shortfall == 0) return {};

  auto oldest = OldestEnded();
  const uint64_t ended = index_.totals().footprint - DiskFootprint(open_->info.bytes);
  // What readers still pin is about to be free, and evicting more would not hasten that.
  if (oldest && evicted_.empty() &&
      shortfall <= std::max(ended / 4, DiskFootprint(oldest->bytes))) {
    for (uint64_t freed = 0; oldest && freed < shortfall; oldest = OldestEnded()) {
      freed += DiskFootprint(oldest->bytes);
      Evict(*oldest, "the filesystem was nearly full");
    }
    return DeleteEvicted();
  }
  return Error{Code::kResourceExhausted,
               fmt::format("the filesystem of {} is full ({} free, and {} is left to the host)",
                           directory_, FormatSize(space.available), FormatSize(space.reserve()))};
}

Status HistoryWriter::Sync() {
  if (!open_ || open_->written.blocks == open_->synced.blocks) return {};
  Status synced = options_.disk->Sync(open_->file);
  if (synced.ok() && open_->synced.blocks == 0) synced = options_.disk->SyncDirectory(directory_);
  if (!synced.ok()) return Rewind(synced.error());
  open_->synced = open_->written;
  unsynced_since_.reset();
  synced_wall_ = open_->info.end + open_->info.wall_offset;
  return {};
}

void HistoryWriter::EndSegment() {
  if (!open_) return;
  (void)Sync();
  if (open_->info.bytes == 0) {
    evicted_.push_back({JoinPath(directory_, open_->info.FileName())});
  } else if (open_->synced.bytes == open_->info.bytes) {
    uncataloged_.push_back(open_->info);
    catalog_due_ = true;
  }
  if (!open_->outgrown) warning_.clear();
  open_.reset();
}

std::optional<SegmentInfo> HistoryWriter::OldestEnded() const {
  auto oldest = index_.Oldest();
  if (oldest && open_ && oldest->sequence == open_->info.sequence) return std::nullopt;
  return oldest;
}

// A run is at least as old as all that was recorded since it began. That holds where the ledger is
// behind or missing, which then matters only for the time in which no history was written.
void HistoryWriter::DateRuns(const std::vector<SegmentInfo>& segments) {
  std::set<std::string> runs;
  Nanos next_run_began = options_.now().monotonic;
  for (const SegmentInfo& info : segments | std::views::reverse) {
    const std::string run = RunOf(info);
    if (!runs.insert(run).second) continue;
    runs_.SetBirth(run, std::min(runs_.BirthOf(run), next_run_began - TimeIntoRun(info)));
    next_run_began = runs_.BirthOf(run);
  }
  runs_.KeepOnly([&](const std::string& run) { return runs.contains(run); });
}

Nanos HistoryWriter::AgeOf(const SegmentInfo& info) const {
  return options_.now().monotonic - runs_.BirthOf(RunOf(info)) - TimeIntoRun(info);
}

void HistoryWriter::Evict(const SegmentInfo& info, const std::string& reason) {
  evicted_.push_back({JoinPath(directory_, info.FileName()), index_.Erase(info)});
  deletions_.Add(info, reason);
  if (const auto next = index_.Oldest(); !next || RunOf(*next) != RunOf(info)) {
    runs_.Forget(RunOf(info));
  }
}

Status HistoryWriter::DeleteEvicted() {
  Status status;
  std::erase_if(evicted_, [&](const Evicted& file) {
    if (!file.readers.expired()) return false;
    Status removed = options_.disk->Remove(file.path);
    if (removed.ok()) return true;
    status = std::move(removed);
    return false;
  });
  return status;
}

// A limit of 0 turns the history off, which must not destroy it.
Status HistoryWriter::Expire(const HistoryConfig& config) {
  while (const auto oldest = OldestEnded()) {
    const bool too_large = config.disk != 0 && index_.totals().footprint > config.disk;
    if (config.max_age == 0 || (!too_large && AgeOf(*oldest) <= config.max_age)) break;
    Evict(*oldest, too_large ? OverDiskLimit(config)
                             : fmt::format("history.max_age ({}) was reached",
                                           FormatDuration(config.max_age)));
  }
  for (const std::string& line : deletions_.TakeDue(options_.now().monotonic)) {
    LogLine(LogLevel::kInfo, line);
  }
  runs_.SaveIfDue();
  return DeleteEvicted();
}

void HistoryWriter::Close() {
  for (const std::string& line : deletions_.TakeAll()) LogLine(LogLevel::kInfo, line);
  runs_.Save();
}

void HistoryWriter::SaveCatalog() {
  if (!std::exchange(catalog_due_, false)) return;
  const std::string path = JoinPath(directory_, kCatalogName);
  const auto oldest = index_.Oldest();
  const uint64_t first = oldest ? oldest->sequence : next_sequence_;
  std::erase_if(uncataloged_, [&](const SegmentInfo& info) { return info.sequence < first; });
  if (catalog_sound_) {
    const Status updated = UpdateCatalog(path, uncataloged_, first);
    if (updated.ok()) return uncataloged_.clear();
    if (IsPassing(updated.error())) return;  // They go in with the next segment.
    ++catalog_rebuilds_;
  }
  uncataloged_.clear();
  std::vector<SegmentInfo> ended = index_.All();
  std::erase_if(ended, [&](const SegmentInfo& info) {
    return open_ && info.sequence == open_->info.sequence;
  });
  if (ended.empty()) return;
  const Status rebuilt = RebuildCatalog(*options_.disk, path, ended);
  catalog_sound_ = rebuilt.ok();
  if (!catalog_sound_) {
    Log(LogLevel::kWarning, "history: cannot write {}, so the next start may be slower: {}", path,
        rebuilt.error().message);
  }
}

}  // namespace profd
