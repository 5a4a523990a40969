#include "daemon/record/binaries/change_watch.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>

#include "lib/base/safe_open.h"

namespace profd {
namespace {

constexpr size_t kMaxWatches = 1024;  // They count toward root's limit, which is at least 8,192.
constexpr size_t kMaxEnded = 4096;

// Only closing tells of a write through a mapping. A watch ends with its first event, so a busy
// file cannot fill the queue.
constexpr uint32_t kChanges = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_DELETE_SELF | IN_ONESHOT;

// Where every change passes through this kernel, unlike on NFS or FUSE.
constexpr uint32_t kLocalFilesystems[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                          OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,     SQUASHFS_MAGIC,
                                          EROFS_SUPER_MAGIC_V1};

}  // namespace

ChangeWatch::ChangeWatch() : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

int ChangeWatch::Add(int path_fd, const FileStamp& stamp) {
  struct stat status{};
  // A watch must not be what keeps a deleted file's content.
  if (std::ranges::count(kLocalFilesystems, FilesystemType(path_fd)) == 0 ||
      fstat(path_fd, &status) != 0 || status.st_nlink == 0) {
    return kUnwatched;
  }
  const int watch =
      inotify_add_watch(inotify_.get(), fmt::format("/proc/self/fd/{}", path_fd).c_str(), kChanges);
  if (watch < 0) return kUnwatched;

  std::unique_lock lock(added_mutex_);
  added_.insert(watch);
  if (added_.size() > kMaxWatches) {
    const int oldest = added_.extract(added_.begin()).value();
    lock.unlock();
    inotify_rm_watch(inotify_.get(), oldest);
  } else {
    lock.unlock();
  }
  const Result<FileStamp> now = FileStamp::Of(path_fd);
  return now.ok() && *now == stamp ? watch : kUnwatched;
}

bool ChangeWatch::Unchanged(int watch, Nanos since, Nanos time) {
  if (watch == kUnwatched) return false;
  if (time >= read_at_) ReadEvents();
  return since > forgot_at_ && !ended_.contains(watch);
}

void ChangeWatch::ReadEvents() {
  read_at_ = MonotonicNow();
  // Events about a file, unlike those about a directory's entries, are followed by no name.
  constexpr size_t kWords = sizeof(inotify_event) / sizeof(int);
  std::array<std::array<int, kWords>, 256> events;
  for (ssize_t size = 0; (size = read(inotify_.get(), events.data(), sizeof events)) > 0;) {
    for (const auto& event : std::span(events).first(size / sizeof(inotify_event))) {
      const int watch = event.front();  // Negative if the queue has overflowed.
      ended_.insert(watch);
      if (watch >= 0 && ended_.size() < kMaxEnded) continue;
      ended_.clear();
      forgot_at_ = MonotonicNow();
    }
  }
}

}  // namespace profd
