#include "daemon/keep/captures/capture_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "lib/base/file.h"
#include "lib/base/shortage.h"
#include "lib/recording/segment_file.h"

namespace profd {
namespace {

constexpr std::string_view kRecordName = "capture";
// A hole, or the end of a process, is stored a little later than the time that it is about.
constexpr Nanos kNotesLookahead = 10 * kSecond;

// Blocks outside the window are needed for their dictionaries and notes, but not their samples.
void TrimToWindow(Segment& segment, const Window& window) {
  while (segment.blocks.size() > 1 && segment.blocks.back()->begin > window.end + kNotesLookahead) {
    segment.blocks.pop_back();
  }
  for (auto& block : segment.blocks) {
    if (block->end > window.begin && block->begin < window.end) continue;
    block = std::make_shared<const Block>(
        Block{block->begin, block->end, 0, block->dictionary, "", block->notes, block->parts});
  }
}

// The folder alone. On some filesystems, a small capture's two take as much as its files.
uint64_t FolderFootprint(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 ? info.st_blocks * S_BLKSIZE : 0;
}

}  // namespace

std::string CaptureFiles::SegmentPath(Nanos begin) const {
  return fmt::format("{}/{}.seg", directory_, begin);
}

Result<CaptureRecord> CaptureFiles::ReadRecord() const {
  const std::string path = JoinPath(directory_, kRecordName);
  PROFD_ASSIGN(const std::string bytes, ReadFile(path));
  auto record = DecodeCapture(bytes);
  if (!record.ok() && IsNewerFormat(record.error())) return record.error().Within(path);
  if (!record.ok()) record = Salvage();
  PROFD_TRY(record);
  record->capture.id = id_;  // The directory may be a renamed copy.
  PROFD_TRY(Measure(*record));
  return record;
}

// It counts as a person's, since it may have been one.
Result<CaptureRecord> CaptureFiles::Salvage() const {
  CaptureRecord record{
      {.id = id_, .state = CaptureState::kFailed, .error = "its files are damaged"}};
  Capture& capture = record.capture;
  capture.begin = kNever;
  PROFD_ASSIGN(const std::vector<std::string> names, ListDirectory(directory_));
  for (const std::string& name : names) {
    if (!name.ends_with(".seg")) continue;
    const auto file = ReadSegmentFile(JoinPath(directory_, name));
    if (!file.ok() && (IsShortage(file.error()) || IsNewerFormat(file.error())))
      return file.error();
    if (!file.ok()) continue;
    const SegmentHeader& header = *file->segment.header;
    record.segments.push_back({header.begin, file->segment.end(), file->segment.end(),
                               header.wall_offset, header.run_started, file->bytes});
    for (const auto& block : file->segment.blocks) {
      if (block->sample_count == 0) continue;
      capture.begin = std::min(capture.begin, block->begin);
      capture.end = std::max(capture.end, block->end);
      capture.samples += block->sample_count;
    }
    capture.boot_id = header.host.boot_id;
    capture.hostname = header.host.hostname;
    capture.wall_offset = header.wall_offset;
  }
  std::ranges::sort(record.segments, {}, &KeptSegment::begin);
  if (capture.samples > 0) {
    capture.state = CaptureState::kComplete;
    capture.error = "its record is damaged, so its labels, note, filter and exact window are lost";
    const Result<WindowFacts> facts = ReadFacts(WindowOf(record));
    if (!facts.ok() && IsShortage(facts.error())) return facts.error();
    if (facts.ok()) capture.holes = facts->holes;
  }
  capture.held_begin = capture.begin = std::min(capture.begin, capture.end);
  capture.held_end = capture.end;
  capture.created.wall = capture.wall_end();
  return record;
}

Status CaptureFiles::WriteRecord(const CaptureRecord& record) {
  return disk_.Replace(JoinPath(directory_, kRecordName), EncodeCapture(record));
}

Status CaptureFiles::RemoveRecord() {
  PROFD_TRY(disk_.Remove(JoinPath(directory_, kRecordName)));
  Status synced = disk_.SyncDirectory(directory_);
  return !synced.ok() && synced.error().code == Code::kNotFound ? Status() : synced;
}

// Captures may use half of the host's reserve. A history that has filled the rest of the
// filesystem then gives way, and restores it.
Status CaptureFiles::CheckFreeSpace(uint64_t bytes) {
  PROFD_ASSIGN(const DiskSpace space, disk_.Space(directory_));
  if (space.Shortfall(bytes) <= space.reserve() / 2) return {};
  return Error{Code::kResourceExhausted,
               fmt::format("the filesystem of {} is full ({} free); free some space", directory_,
                           FormatSize(space.available)),
               ENOSPC};
}

Result<std::vector<SegmentRef>> CaptureFiles::CopySegments(
    const Window& live, CaptureRecord& record, const std::function<Status(uint64_t)>& admit) {
  uint64_t total = 0;
  for (const KeptSegment& kept : record.segments) total += DiskFootprint(kept.bytes);
  std::vector<SegmentRef> copied;
  for (const SegmentRef& ref : live.segments) {
    auto place = std::ranges::lower_bound(record.segments, ref.begin, {}, &KeptSegment::begin);
    const bool known = place != record.segments.end() && place->begin == ref.begin;
    if (known && place->readable_end >= std::min(ref.end, live.end)) continue;

    KeptSegment kept{ref.begin, std::min(ref.end, live.end), ref.begin, ref.wall_offset,
                     ref.run_started};
    PROFD_ASSIGN(std::optional<Segment> segment, LoadSegment(ref));
    if (segment) kept.readable_end = std::min(segment->end(), kept.end);
    if (known && place->readable_end >= kept.readable_end) {
      place->end = kept.end;
      continue;
    }
    if (segment) {
      TrimToWindow(*segment, live);
      const std::string bytes = EncodeSegment(*segment);
      kept.bytes = bytes.size();
      total += DiskFootprint(kept.bytes) - DiskFootprint(known ? place->bytes : 0);
      PROFD_TRY(admit(total));
      PROFD_TRY(CheckFreeSpace(kept.bytes));
      PROFD_TRY(disk_.Replace(SegmentPath(kept.begin), bytes));
      copied.push_back(ref);
    }
    if (!known) place = record.segments.emplace(place);
    *place = kept;
  }
  return copied;
}

Status CaptureFiles::Shrink(CaptureRecord& record, uint64_t bytes) {
  std::vector<KeptSegment>& segments = record.segments;
  while (segments.size() > 1 && segments.back().bytes == 0) segments.pop_back();
  if (segments.size() == 1 && FootprintOf(*record.capture.symbol_files) > 0) {
    return disk_.RemoveTree(symbols_directory());
  }
  uint64_t freed = 0;
  do {
    PROFD_TRY(disk_.Remove(SegmentPath(segments.back().begin)));
    freed += DiskFootprint(segments.back().bytes);
    segments.pop_back();
  } while (freed < bytes && segments.size() > 1);
  return {};
}

Status CaptureFiles::Measure(CaptureRecord& record) const {
  PROFD_ASSIGN(std::vector<StoredFile> symbols, FilesIn(symbols_directory()));
  PROFD_ASSIGN(const std::vector<std::string> names, ListDirectory(directory_));
  uint64_t bytes = FootprintOf(symbols) + DiskFootprint(EncodeCapture(record).size()) +
                   FolderFootprint(directory_) + FolderFootprint(symbols_directory());
  for (const std::string& name : names) {
    const std::string path = JoinPath(directory_, name);
    if (name == kRecordName || path == symbols_directory()) continue;
    PROFD_ASSIGN(const std::vector<StoredFile> files, FilesIn(path));
    bytes += FootprintOf(files);
  }
  record.capture.bytes = bytes;
  record.capture.symbol_files = std::make_shared<const std::vector<StoredFile>>(std::move(symbols));
  return {};
}

Window CaptureFiles::WindowOf(const CaptureRecord& record) const {
  const Capture& capture = record.capture;
  Window window{capture.boot_id, capture.begin, capture.end, capture.wall_offset};
  for (const KeptSegment& kept : record.segments) {
    window.segments.push_back({kept.begin, kept.end, kept.wall_offset, kept.run_started,
                               [path = SegmentPath(kept.begin)]() -> Result<Segment> {
                                 PROFD_ASSIGN(SegmentFile file, ReadSegmentFile(path));
                                 return std::move(file.segment);
                               }});
  }
  return window;
}

}  // namespace profd
