#include "daemon/keep/history/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdio>

#include "lib/base/file.h"
#include "lib/base/units.h"

namespace profd {
namespace {

std::string ParentOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

Status AddFilesIn(const std::string& path, std::vector<StoredFile>& files) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) {
    return errno == ENOENT ? Status() : SystemError("cannot measure " + path);
  }
  if (!S_ISDIR(info.st_mode)) {
    files.push_back({info.st_dev, info.st_ino, DiskFootprint(info.st_size)});
    return {};
  }
  const auto names = ListDirectory(path);
  if (!names.ok()) return names.error().code == Code::kNotFound ? Status() : names.error();
  for (const std::string& name : *names) PROFD_TRY(AddFilesIn(JoinPath(path, name), files));
  return {};
}

}  // namespace

uint64_t DiskSpace::reserve() const { return std::min(total / 20, kGiB); }

uint64_t DiskSpace::Shortfall(uint64_t bytes) const {
  // Some network and FUSE filesystems report no size at all.
  if (total == 0 || available >= reserve() + bytes) return 0;
  return reserve() + bytes - available;
}

Status Disk::MakeDirectory(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) {
    if (errno != ENOENT) return SystemError("cannot use " + path);
    const std::string parent = ParentOf(path);
    if (access(parent.c_str(), F_OK) != 0 && parent != path) PROFD_TRY(MakeDirectory(parent));
    if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
      return SystemError("cannot create " + path);
    }
    Status synced = SyncDirectory(parent);
    // Otherwise the next call would take it for durable.
    if (!synced.ok()) rmdir(path.c_str());
    return synced;
  }
  if (!S_ISDIR(info.st_mode)) return SystemError("cannot use " + path, ENOTDIR);
  if ((info.st_mode & 077) != 0 && chmod(path.c_str(), 0700) != 0 && errno != EROFS) {
    return SystemError("cannot make " + path + " private");
  }
  return {};
}

Result<WritableFile> Disk::Open(const std::string& path) {
  PROFD_ASSIGN(UniqueFd fd, OpenFile(path, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600));
  return WritableFile{std::move(fd), path};
}

Status Disk::Write(const WritableFile& file, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(file.fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("cannot write " + file.path);
    bytes.remove_prefix(count);
    offset += count;
  }
  return {};
}

Status Disk::Sync(const WritableFile& file) {
  if (fdatasync(file.fd.get()) != 0) return SystemError("cannot sync " + file.path);
  return {};
}

Status Disk::SyncDirectory(const std::string& path) {
  PROFD_ASSIGN(const UniqueFd fd, OpenFile(path, O_RDONLY | O_DIRECTORY));
  if (fsync(fd.get()) != 0 && errno != EINVAL) return SystemError("cannot sync " + path);
  return {};
}

Status Disk::Rename(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) return SystemError("cannot rename " + from);
  return {};
}

Status Disk::Remove(const std::string& path) {
  if (remove(path.c_str()) != 0 && errno != ENOENT) return SystemError("cannot remove " + path);
  return {};
}

Result<DiskSpace> Disk::Space(const std::string& path) {
  struct statvfs info{};
  if (statvfs(path.c_str(), &info) != 0) return SystemError("cannot measure " + path);
  return DiskSpace{info.f_blocks * info.f_frsize, info.f_bavail * info.f_frsize};
}

Status Disk::Replace(const std::string& path, std::string_view bytes) {
  const std::string temporary = path + ".new";
  const Status renamed = [&]() -> Status {
    PROFD_TRY(Remove(temporary));
    PROFD_ASSIGN(const WritableFile file, Open(temporary));
    PROFD_TRY(Write(file, 0, bytes));
    PROFD_TRY(Sync(file));
    return Rename(temporary, path);
  }();
  if (!renamed.ok()) {
    (void)Remove(temporary);
    return renamed.error();
  }
  return SyncDirectory(ParentOf(path));
}

Status Disk::RemoveTree(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode)) {
    PROFD_ASSIGN(const auto names, ListDirectory(path));
    for (const std::string& name : names) PROFD_TRY(RemoveTree(JoinPath(path, name)));
  }
  return Remove(path);
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return std::string(directory).append("/").append(name);
}

Result<std::vector<StoredFile>> FilesIn(const std::string& path) {
  std::vector<StoredFile> files;
  PROFD_TRY(AddFilesIn(path, files));
  return files;
}

uint64_t FootprintOf(const std::vector<StoredFile>& files) {
  uint64_t bytes = 0;
  for (const StoredFile& file : files) bytes += file.footprint;
  return bytes;
}

}  // namespace profd
