#include "daemon/record/binaries/mapped_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <optional>

#include "daemon/record/binaries/recorded_inode.h"
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/proc_status.h"
#include "daemon/record/process/users.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kLongestMaps = 16 * kMiB;
constexpr uint32_t kBcachefsMagic = 0xca451a4e;

Nanos ToNanos(const timespec& time) {
  constexpr int64_t kLatest = kNever / kSecond / 2;  // Anyone may set a file's times.
  return std::clamp<int64_t>(time.tv_sec, -kLatest, kLatest) * kSecond + time.tv_nsec;
}

// Of the process or, once it is gone, of its nearest living ancestor.
FileUser RightsOf(const ProcessHandle& process) {
  std::vector<int32_t> line = process.ancestors;
  line.insert(line.begin(), process.key.pid);
  for (const int32_t pid : line) {
    const std::string status = ReadFile(fmt::format("/proc/{}/status", pid)).value_or("");
    const std::vector<uint32_t> uids = StatusNumbers(status, "Uid");
    const std::vector<uint32_t> gids = StatusNumbers(status, "Gid");
    if (uids.empty() || gids.empty()) continue;
    FileUser user{uids.back(), StatusNumbers(status, "Groups")};
    user.groups.push_back(gids.back());
    return user;
  }
  return {kUnknownUser};
}

// How a candidate was reached, which decides what else must agree.
enum class Route {
  kPath,
  kSameRange,    // The process has it at the same addresses.
  kSameNumbers,  // The process's maps give it the same device and inode.
};

class Search {
 public:
  explicit Search(const FileUse& use)
      : use_(use),
        name_(*use.name),
        tid_(use.process.tid != 0 ? use.process.tid : use.process.key.pid) {}

  Result<MappedFile> Run() {
    if (TryRange(tid_, use_.start, use_.end, Route::kSameRange)) return *std::move(found_);
    const int32_t pid = use_.process.key.pid;
    // A deleted file, in a mapping that has been split since or whose sampled thread has ended.
    if (TryRoot(tid_) || (root_opened_ && TryMaps(tid_))) return *std::move(found_);
    if (!root_opened_ && pid != tid_ && (TryRoot(pid) || TryMaps(pid))) return *std::move(found_);
    for (const int32_t ancestor : use_.process.ancestors) {
      // Another user's mounts must not stall this one's lane.
      const uint32_t user = UserBehind(ancestor).value_or(kUnknownUser);
      if ((user == 0 || user == use_.user) && TryRoot(ancestor)) return *std::move(found_);
    }
    if (TryRoot(1) || TryRoot(getpid())) return *std::move(found_);
    if (found_) return *std::move(found_);
    return obstacle_.value_or(Error{Code::kNotFound, "it was deleted or replaced"});
  }

 private:
  bool TryRange(int32_t pid, uint64_t start, uint64_t end, Route route) {
    return Consider(OpenFile(fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, start, end), O_PATH),
                    route);
  }

  bool TryRoot(int32_t pid) {
    Result<UniqueFd> root = OpenProcessRoot(pid);
    root_opened_ = root.ok();
    if (!root.ok()) return Consider(std::move(root), Route::kPath);
    root_ = *std::move(root);
    return Consider(ResolveInRoot(root_.get(), name_.path), Route::kPath);
  }

  bool UserReaches(const FileStamp& stamp) const {
    const auto reaches = [&](const FileUser& user) {
      const Result<UniqueFd> file = ResolveInRootAs(root_.get(), name_.path, user);
      return file.ok() && FileStamp::Of(file->get()).value_or({}) == stamp;
    };
    return reaches({use_.user}) || reaches(RightsOf(use_.process));
  }

  bool TryMaps(int32_t pid) {
    const Result<std::string> maps = ReadFile(fmt::format("/proc/{}/maps", pid), kLongestMaps);
    if (!maps.ok()) return false;
    for (const std::string_view text : Split(*maps, '\n')) {
      const std::optional<ScannedMapping> line = ParseMapsLine(text);
      if (!line || line->start >= use_.end || line->end <= use_.start) continue;
      if (line->inode == name_.inode && line->major == name_.major && line->minor == name_.minor) {
        return TryRange(pid, line->start, line->end, Route::kSameNumbers);
      }
      // On overlayfs, maps may give other numbers than the records do.
      if (line->path.starts_with(name_.path)) {
        return TryRange(pid, line->start, line->end, Route::kSameRange);
      }
    }
    return false;
  }

  void NoteFailure(const Error& error) {
    if (IsShortage(error) || error.system_errno == EIO) {
      obstacle_ = Error{Code::kUnavailable, error.message};
    }
  }

  // Copying a file up gives it a new inode, which the records may show while stat hides it.
  bool IsRecordedAsMapped(int path_fd) {
    const Result<UniqueFd> file = ReopenRegularFile(path_fd);
    const Result<RecordedInode> recorded = file.ok() ? RecordedInodeOf(file->get()) : file.error();
    if (!recorded.ok()) {
      NoteFailure(recorded.error());
      return false;
    }
    return recorded->major == name_.major && recorded->minor == name_.minor &&
           recorded->inode == name_.inode &&
           (name_.generation == 0 || recorded->generation == name_.generation);
  }

  // True if the search is over.
  bool Consider(Result<UniqueFd> candidate, Route route) {
    const Nanos now = MonotonicNow();
    const Result<FileStamp> stamp =
        candidate.ok() ? FileStamp::Of(candidate->get()) : candidate.error();
    if (!stamp.ok()) {
      NoteFailure(stamp.error());
      return false;
    }
    const bool same_inode = stamp->inode == name_.inode;
    bool numbers_are_unique = same_inode && stamp->device == makedev(name_.major, name_.minor);
    if (!numbers_are_unique) {
      // On these, stat and the kernel's records give different devices for one file.
      const uint32_t type = FilesystemType(candidate->get());
      const bool overlay = type == OVERLAYFS_SUPER_MAGIC;
      const bool may_differ = overlay || type == BTRFS_SUPER_MAGIC || type == kBcachefsMagic;
      const bool in_doubt = !same_inode && route != Route::kSameNumbers;
      if (in_doubt && !overlay) return false;
      // Anyone can map a file that has the path and the inode number of a private one.
      if (route == Route::kPath && !(may_differ && UserReaches(*stamp))) return false;
      if (in_doubt && !IsRecordedAsMapped(candidate->get())) return false;
      numbers_are_unique = overlay && name_.major != 0 && route != Route::kPath;
    }

    const Nanos wall_offset = WallNow() - MonotonicNow();
    const auto since_mapping = [&](Nanos wall) {
      // A time in the future comes from another clock, and tells nothing.
      return wall - wall_offset > use_.mapped_at && wall < WallNow() + kSecond;
    };
    found_ = MappedFile{*std::move(candidate), *stamp};
    // Deleting or renaming a file changes it too. At a path, though, the inode may be a reused one.
    // A file born since is overlayfs's copy, which may have got other content with the old time.
    found_->rewritten = since_mapping(stamp->changed_wall) &&
                        (route == Route::kPath || since_mapping(stamp->modified_wall) ||
                         since_mapping(BornAt(found_->path_fd.get()).value_or(0)));
    if (found_->rewritten) return route != Route::kPath;
    if (numbers_are_unique) {
      found_->same_from = std::min(stamp->changed_wall - wall_offset + kSecond, use_.mapped_at);
      found_->same_until = now;
    }
    return true;
  }

  const FileUse& use_;
  const FileName& name_;
  int32_t tid_;
  UniqueFd root_;  // The last that was tried.
  bool root_opened_ = false;
  std::optional<MappedFile> found_;
  std::optional<Error> obstacle_;  // A failure that may pass.
};

}  // namespace

Result<FileStamp> FileStamp::Of(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return SystemError("cannot examine the file");
  return FileStamp{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
                   ToNanos(status.st_mtim), ToNanos(status.st_ctim)};
}

bool FileStamp::IsSettled() const {
  const Nanos resolution = changed_wall % kSecond == 0 ? 2 * kSecond : 20 * kMillisecond;
  return std::abs(WallNow() - changed_wall) > resolution;
}

std::optional<Nanos> BornAt(int fd) {
  struct statx status{};
  if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0) {
    return std::nullopt;
  }
  return ToNanos({status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

Result<MappedFile> FindMappedFile(const FileUse& use) { return Search(use).Run(); }

Result<UniqueFd> CopyVdso() {
  PROFD_ASSIGN(const std::string maps, ReadFile("/proc/self/maps"));
  for (const std::string_view text : Split(maps, '\n')) {
    const std::optional<ScannedMapping> line = ParseMapsLine(text);
    if (!line || line->path != "[vdso]") continue;
    UniqueFd copy(memfd_create("vdso", MFD_CLOEXEC));
    if (!copy.valid()) return SystemError("cannot create a memfd");
    PROFD_TRY(WriteAll(copy.get(),
                       {reinterpret_cast<const char*>(line->start), line->end - line->start}));
    return copy;
  }
  return Error{Code::kNotFound, "this kernel has no vdso"};
}

}  // namespace profd
