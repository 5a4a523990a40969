#include "daemon/keep/symbols/jit_files.h"

#include <algorithm>

#include <fmt/core.h>
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/users.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kMostMarks = 128;
// A runtime that logs its code opens the map within this time of its start.
constexpr Nanos kStartUp = 5 * kSecond;

Nanos OnMonotonicClock(Nanos wall_time) { return wall_time - WallNow() + MonotonicNow(); }

// File times come from a coarse clock.
Nanos WrittenBy(const FileStamp& stamp) {
  const Nanos resolution = stamp.modified_wall % kSecond == 0 ? 2 * kSecond : 20 * kMillisecond;
  return OnMonotonicClock(stamp.modified_wall) + resolution;
}

Result<UniqueFd> OpenDump(const ProcessHandle& process) {
  const auto& [name, start, end] = *process.jit_dump;
  const FileUse use{name, process, start, end, MonotonicNow(), UserBehind(process)};
  PROFD_ASSIGN(const MappedFile mapped, FindMappedFile(use));
  return ReopenRegularFile(mapped.path_fd.get());
}

}  // namespace

Status JitFiles::Followed::Glance() {
  const Nanos now = MonotonicNow();
  if (fd < 0) {
    growth.marks.clear();
    changed = false;
    if (latest.size == 0) growth.unchanged_at = now;
    return {};
  }
  PROFD_ASSIGN(const FileStamp stamp, FileStamp::Of(fd));
  FileMark mark{now, stamp.size, std::min(WrittenBy(stamp), MonotonicNow())};
  // A time before the last glance comes from a clock that has been set since.
  if (stamp != latest && mark.written < glanced) mark.written = MonotonicNow();
  latest = stamp;
  latest_is_final = stamp.IsSettled();
  glanced = now;
  changed = changed || read != stamp;
  if (!changed) growth = {now};
  if (growth.marks.size() == kMostMarks) growth.marks.pop_back();
  growth.marks.push_back(mark);
  return {};
}

Status JitFiles::Find(const ProcessHandle& process) {
  const Result<int> map = finder_.Find(process);
  if (!map.ok() && IsShortage(map.error())) return map.error();
  map_.fd = map.value_or(-1);
  refusal_.reset();
  if (!map.ok() && map.error().code != Code::kNotFound) refusal_ = map.error();
  // A child inherits the mapping, though the file tells only of its parent's code.
  if (process.jit_dump && !dump_file_.valid() &&
      process.jit_dump->file->path.ends_with(fmt::format("/jit-{}.dump", finder_.inner_pid()))) {
    Result<UniqueFd> opened = OpenDump(process);
    if (!opened.ok() && opened.error().code != Code::kNotFound) return opened.error();
    if (opened.ok()) dump_file_ = *std::move(opened);
    dump_.fd = dump_file_.get();
    dump_.growth.unchanged_at = 0;  // It may have been there for long.
  }
  return Glance();
}

Status JitFiles::Glance() {
  PROFD_TRY(map_.Glance());
  return dump_.Glance();
}

// Where the filesystem does not tell, the earliest that it can have been.
Nanos JitFiles::MapCreated() const {
  const std::optional<Nanos> created_wall = BornAt(map_.fd);
  return created_wall ? OnMonotonicClock(*created_wall)
                      : std::max(born(), map_.growth.unchanged_at);
}

JitUpdate JitFiles::Update(const ProcessKey& process, Nanos first_sampled,
                           const SymbolTable* earlier) const {
  JitUpdate update{born(), false, map_.growth, dump_.growth};
  if (map_.fd < 0) return update;
  const Nanos created = MapCreated();
  update.map.unchanged_at = std::max(update.map.unchanged_at, created);
  const bool did_without = earlier != nullptr && earlier->header().version == kTableVersion &&
                           earlier->details().jit.map.settled == 0;
  // Of a process that is older than this run of profd, only the start is known.
  const bool long_after_start = process.started - born() > kStartUp &&
                                created - born() > kStartUp &&
                                std::abs(created - process.started) > kStartUp;
  update.late = created > first_sampled || did_without || long_after_start;
  return update;
}

std::vector<int> JitFiles::Descriptors() const {
  std::vector<int> fds;
  for (const Followed* file : {&map_, &dump_}) {
    if (!file->growth.marks.empty()) fds.push_back(file->fd);
  }
  return fds;
}

void JitFiles::NoteRead() {
  for (Followed* file : {&map_, &dump_}) {
    file->read = file->latest_is_final ? std::optional(file->latest) : std::nullopt;
    file->changed = false;
    if (!file->growth.marks.empty()) file->growth.marks = {file->growth.marks.back()};
  }
}

void JitFiles::ForgetPast() {
  for (Followed* file : {&map_, &dump_}) {
    file->growth.unchanged_at = 0;
    if (!file->growth.marks.empty()) file->growth.marks = {file->growth.marks.back()};
  }
}

void JitFiles::Release() {
  finder_.Release();
  dump_file_.Reset();
  map_.fd = dump_.fd = -1;
}

std::shared_ptr<const FileRange> FindJitDump(int32_t pid) {
  const std::string maps = ReadFile(fmt::format("/proc/{}/maps", pid)).value_or("");
  for (const std::string_view text : Split(maps, '\n')) {
    const auto line = Contains(text, "/jit-") ? ParseMapsLine(text) : std::nullopt;
    if (!line || !IsJitDump(line->path)) continue;
    const FileName name{BinaryKind::kFile, line->path, line->major, line->minor, line->inode};
    return std::make_shared<FileRange>(
        FileRange{std::make_shared<FileName>(name), line->start, line->end});
  }
  return nullptr;
}

}  // namespace profd
