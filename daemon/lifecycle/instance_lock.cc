#include "daemon/lifecycle/instance_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

namespace profd {
namespace {

Error WithRemedy(Error error, std::string_view option) {
  error.message +=
      fmt::format("; {}choose another {}",
                  error.code == Code::kPermissionDenied ? "run profd as root, or " : "", option);
  return error;
}

Status Lock(int fd, const std::string& what, std::string_view option) {
  if (flock(fd, LOCK_EX | LOCK_NB) == 0) return {};
  if (errno != EWOULDBLOCK) return SystemError("cannot lock " + what);
  return Error{Code::kAlreadyExists,
               fmt::format("another profd is already running on {}; stop it, or choose another {}",
                           what, option)};
}

// Whoever owns a directory can plant links in it, for root to write through. The user who ran sudo
// could write there anyway.
Status CheckOwner(std::string path, std::string_view option) {
  const char* sudo_uid = std::getenv("SUDO_UID");
  const uid_t invoker = ParseInteger<uid_t>(sudo_uid != nullptr ? sudo_uid : "").value_or(0);
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  for (const auto examine : {lstat, stat}) {
    struct stat status{};
    if (examine(path.c_str(), &status) != 0) continue;
    if (status.st_uid == 0 || status.st_uid == geteuid() || status.st_uid == invoker) continue;
    return Error{Code::kPermissionDenied,
                 fmt::format("{} belongs to uid {}, who could redirect what profd writes there; "
                             "give it to root, or choose another {}",
                             path, status.st_uid, option)};
  }
  return {};
}

// Such as a fresh tmpfs or container volume. One with anything in it may be /tmp, and is left
// alone.
void CloseToOthers(int directory, const std::string& path) {
  struct stat status{};
  if (fstat(directory, &status) != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return;
  const auto names = ListDirectory(path);
  if (names.ok() && names->empty() && fchmod(directory, 0700) == 0) return;
  Log(LogLevel::kWarning, "other users can write to {0}; give profd a directory of its own", path);
}

// Whatever the umask, since the socket's group must be able to reach it.
Status MakeSocketDirectory(const std::string& socket) {
  for (size_t end = 0; (end = socket.find('/', end + 1)) != std::string::npos;) {
    const std::string directory = socket.substr(0, end);
    if (mkdir(directory.c_str(), 0755) == 0) {
      chmod(directory.c_str(), 0755);
    } else if (errno != EEXIST) {
      return SystemError("cannot create " + directory);
    }
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<InstanceLock>> InstanceLock::Take(const std::string& socket,
                                                         const std::string& state_dir) {
  std::unique_ptr<InstanceLock> lock(new InstanceLock);
  PROFD_TRY(lock->LockSocket(socket));
  PROFD_TRY(lock->LockStateDirectory(state_dir));
  return lock;
}

InstanceLock::~InstanceLock() {
  if (socket_lock_.valid()) unlink(socket_lock_path_.c_str());
}

Status InstanceLock::LockSocket(const std::string& socket) {
  if (const Status made = MakeSocketDirectory(socket); !made.ok()) {
    return WithRemedy(made.error(), "--socket");
  }
  const size_t slash = socket.rfind('/');
  PROFD_TRY(CheckOwner(slash == std::string::npos ? "." : socket.substr(0, slash + 1), "--socket"));
  socket_lock_path_ = socket + ".lock";
  while (!socket_lock_.valid()) {
    Result<UniqueFd> file = OpenFile(socket_lock_path_, O_RDWR | O_CREAT | O_NOFOLLOW);
    if (!file.ok()) return WithRemedy(file.error(), "--socket");
    PROFD_TRY(Lock(file->get(), socket, "--socket"));
    // A daemon that was just stopping may have removed the file since it was opened.
    struct stat status{};
    if (fstat(file->get(), &status) != 0 || status.st_nlink > 0) socket_lock_ = *std::move(file);
  }
  return {};
}

// The directory itself is locked, which works on a full or read-only disk too.
Status InstanceLock::LockStateDirectory(const std::string& path) {
  const Status made = MakeDirectories(path);
  Result<UniqueFd> directory = made.ok() ? OpenFile(path, O_RDONLY | O_DIRECTORY) : made.error();
  if (!directory.ok()) {
    const int cause = directory.error().system_errno;
    if (cause != ENOSPC && cause != EDQUOT && cause != EROFS && cause != EIO) {
      return WithRemedy(directory.error(), "--state-dir");
    }
    Log(LogLevel::kWarning, "{}; recording in memory only", directory.error().message);
    return {};
  }
  PROFD_TRY(CheckOwner(path, "--state-dir"));
  for (const std::string& name : ListDirectory(path).value_or({})) {
    PROFD_TRY(CheckOwner(path + "/" + name, "--state-dir"));
  }
  PROFD_TRY(Lock(directory->get(), path, "--state-dir"));
  CloseToOthers(directory->get(), path);
  state_lock_ = *std::move(directory);
  return {};
}

}  // namespace profd
