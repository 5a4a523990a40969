#include "lib/base/safe_open.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <string>
#include <vector>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr int kMaxSymlinks = 40;
constexpr size_t kMaxDepth = 256;  // Each level holds a descriptor.

bool OnKernelFilesystem(int fd) {
  switch (FilesystemType(fd)) {
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
    case SECURITYFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
      return true;
    default:
      return false;
  }
}

// An owner can give themselves any right.
bool MayUse(const FileUser& user, const struct stat& file) {
  const mode_t wanted = S_ISDIR(file.st_mode) ? S_IXOTH : S_IROTH | S_IXOTH;
  return user.uid == 0 || user.uid == file.st_uid ||
         (file.st_mode &
          (std::ranges::count(user.groups, file.st_gid) > 0 ? wanted << 3 : wanted)) != 0;
}

// Makes the components of `path` the next to be taken from the back of `pending`.
void Schedule(std::string_view path, std::vector<std::string>& pending) {
  const std::vector<std::string_view> parts = Split(path, '/');
  pending.insert(pending.end(), parts.rbegin(), parts.rend());
}

UniqueFd OpenInRoot(int root, std::string_view path, uint64_t restriction) {
  open_how how{};
  how.flags = O_PATH | O_CLOEXEC;
  how.resolve = RESOLVE_IN_ROOT | restriction;
  return UniqueFd(
      static_cast<int>(syscall(SYS_openat2, root, std::string(path).c_str(), &how, sizeof how)));
}

}  // namespace

uint32_t FilesystemType(int fd) {
  struct statfs filesystem{};
  return fstatfs(fd, &filesystem) == 0 ? static_cast<uint32_t>(filesystem.f_type) : 0;
}

Result<UniqueFd> OpenProcessRoot(int32_t pid) {
  return OpenFile(fmt::format("/proc/{}/root", pid), O_PATH | O_DIRECTORY);
}

bool IsPlainlyAbsent(int root, std::string_view path) {
  return !OpenInRoot(root, path, RESOLVE_NO_SYMLINKS).valid() && errno == ENOENT;
}

Result<UniqueFd> ResolveInRoot(int root, std::string_view path) {
  UniqueFd fd = OpenInRoot(root, path, RESOLVE_NO_MAGICLINKS);
  if (fd.valid()) return fd;
  // EPERM is an old seccomp profile's answer, and EAGAIN a rename elsewhere during the lookup.
  if (errno == ENOSYS || errno == EPERM || errno == EAGAIN) {
    return ResolveInRootByWalking(root, path);
  }
  return SystemError("cannot find the file");
}

Result<UniqueFd> ResolveInRootByWalking(int root, std::string_view path) {
  return ResolveInRootAs(root, path, {});
}

Result<UniqueFd> ResolveInRootAs(int root, std::string_view path, const FileUser& user) {
  std::vector<std::string> pending;
  Schedule(path, pending);
  std::vector<UniqueFd> trail;  // ".." retraces it, so a moved directory cannot lead outside.
  for (int symlinks = 0; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == ".." && !trail.empty()) trail.pop_back();
    if (name == "." || name == "..") continue;

    const int parent = trail.empty() ? root : trail.back().get();
    UniqueFd next(openat(parent, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status{};
    if (!next.valid() || fstat(next.get(), &status) != 0) {
      return SystemError("cannot find the file");
    }
    if (!S_ISLNK(status.st_mode)) {
      if (!MayUse(user, status)) return SystemError("cannot find the file", EACCES);
      if (trail.size() == kMaxDepth) return SystemError("cannot find the file", ENAMETOOLONG);
      trail.push_back(std::move(next));
      continue;
    }
    if (++symlinks > kMaxSymlinks) return SystemError("cannot find the file", ELOOP);
    char target[PATH_MAX];
    const ssize_t size = readlinkat(next.get(), "", target, sizeof target);
    if (size <= 0) return SystemError("cannot read a symlink");
    if (target[0] == '/') trail.clear();
    Schedule({target, static_cast<size_t>(size)}, pending);
  }
  if (trail.empty()) return SystemError("cannot find the file", EISDIR);
  return std::move(trail.back());
}

Result<UniqueFd> ReopenRegularFile(int path_fd) {
  struct stat status{};
  if (fstat(path_fd, &status) != 0) return SystemError("cannot examine the file");
  if (!S_ISREG(status.st_mode) || OnKernelFilesystem(path_fd)) {
    return Error{Code::kFailedPrecondition, "it is not an ordinary file"};
  }
  // O_NONBLOCK declines to wait for the holder of a lease.
  return OpenFile(fmt::format("/proc/self/fd/{}", path_fd), O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

}  // namespace profd
