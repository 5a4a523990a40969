#include "client/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdio>
#include <ctime>
#include <random>

#include "lib/base/file.h"

namespace profd::client {
namespace {

// With its final slash.
std::string DirectoryOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == path.npos ? "./" : path.substr(0, slash + 1);
}

std::string HiddenPathBeside(const std::string& path) {
  std::random_device random;
  return fmt::format("{}.profctl-{:08x}{:08x}", DirectoryOf(path), random(), random());
}

std::string DescriptorPath(const UniqueFd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

// 0 or an errno, which is EEXIST if the name is taken.
int RenameWithoutReplacing(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL && errno != ENOSYS) return errno;
  // NFS has no such flag.
  if (link(from.c_str(), to.c_str()) == 0) return unlink(from.c_str()) == 0 ? 0 : errno;
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) return errno;
  // Some FUSE file systems have no links either.
  if (struct stat taken{}; lstat(to.c_str(), &taken) == 0) return EEXIST;
  return rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
}

// Such as /dev/fd/3, which stands for a file that the caller has opened.
bool NamesDescriptor(const std::string& path) {
  return path.starts_with("/dev/fd/") || path.starts_with("/proc/") || path == "/dev/stderr" ||
         path == "/dev/stdout";
}

}  // namespace

Result<std::unique_ptr<OutputFile>> OutputFile::Create(Signals& signals, std::string path,
                                                       Earlier earlier, Staging staging) {
  std::unique_ptr<OutputFile> file(new OutputFile(signals, std::move(path), earlier));
  PROFD_TRY(file->Open(staging));
  return file;
}

OutputFile::OutputFile(Signals& signals, std::string path, Earlier earlier)
    : signals_(signals), path_(std::move(path)), earlier_(earlier) {}

OutputFile::~OutputFile() {
  if (hidden_path_.empty()) return;
  unlink(hidden_path_.c_str());
  signals_.Forget(hidden_path_);
}

Status OutputFile::Open(Staging staging) {
  struct stat existing{};
  if (path_ == kStandardOutput) {
    fd_.Reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  } else if (stat(path_.c_str(), &existing) != 0) {
    return errno == ENAMETOOLONG ? Failure(errno) : Stage(staging);
  } else if (S_ISDIR(existing.st_mode)) {
    return Failure(EISDIR);
  } else if (earlier_ == Earlier::kRename ||
             (S_ISREG(existing.st_mode) && !NamesDescriptor(path_))) {
    return Stage(staging);
  } else if (S_ISBLK(existing.st_mode)) {
    return Error{Code::kInvalidArgument, path_ + " is a disk; name a file"};
  } else {
    fd_.Reset(open(path_.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
  }
  in_place_ = true;
  return fd_.valid() ? Status() : Failure(errno);
}

Status OutputFile::Stage(Staging staging) {
  if (staging == Staging::kUnnamedIfPossible) {
    fd_.Reset(open(DirectoryOf(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    // Naming it later takes /proc.
    if (fd_.valid() && access(DescriptorPath(fd_).c_str(), F_OK) != 0) fd_.Reset();
  }
  if (!fd_.valid()) {
    const auto postponed = signals_.Postpone();
    const std::string hidden = HiddenPathBeside(path_);
    fd_.Reset(open(hidden.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
    if (!fd_.valid()) return Failure(errno);
    hidden_path_ = hidden;
    signals_.RemoveIfEnded(hidden_path_);
  }
  fchmod(fd_.get(), 0600);  // Whatever the umask. A file system without modes may refuse.
  return {};
}

Status OutputFile::Write(std::string_view bytes) {
  const Status written = WriteAll(fd_.get(), bytes);
  // The disk then works while the rest arrives, and Commit has little left to wait for.
  if (!in_place_ && (unsynced_bytes_ += bytes.size()) >= size_t{1} << 20) {
    sync_file_range(fd_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    unsynced_bytes_ = 0;
  }
  return written.ok() ? written : Failure(written.error().system_errno);
}

bool OutputFile::IsTerminal() const { return isatty(fd_.get()) != 0; }

Status OutputFile::Commit() {
  if (in_place_) return {};
  // A full disk may show only now.
  if (fdatasync(fd_.get()) != 0 && errno != EINVAL) return Failure(errno);
  const auto postponed = signals_.Postpone();
  if (hidden_path_.empty()) PROFD_TRY(NameUnnamedFile());
  PROFD_TRY(MoveIntoPlace());
  signals_.Forget(std::exchange(hidden_path_, ""));
  return {};
}

Status OutputFile::NameUnnamedFile() {
  const std::string hidden = HiddenPathBeside(path_);
  const std::string source = DescriptorPath(fd_);
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, hidden.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return Failure(errno);
  }
  hidden_path_ = hidden;
  signals_.RemoveIfEnded(hidden_path_);
  return {};
}

Status OutputFile::MoveIntoPlace() {
  if (earlier_ == Earlier::kReplace) {
    return rename(hidden_path_.c_str(), path_.c_str()) == 0 ? Status() : Failure(errno);
  }
  // Another profctl may take the name between the two steps.
  int error = 0;
  while ((error = RenameWithoutReplacing(hidden_path_, path_)) == EEXIST)
    PROFD_TRY(RenameEarlier());
  if (error == 0) return {};
  if (!earlier_renamed_to_.empty()) RenameWithoutReplacing(earlier_renamed_to_, path_);
  return Failure(error);
}

Status OutputFile::RenameEarlier() {
  struct stat earlier{};
  if (lstat(path_.c_str(), &earlier) != 0) return errno == ENOENT ? Status() : Failure(errno);
  tm local{};
  localtime_r(&earlier.st_mtime, &local);
  char stamp[32];
  strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", &local);
  for (int attempt = 1;; ++attempt) {
    const std::string name =
        fmt::format("{}.{}{}", path_, stamp, attempt == 1 ? "" : fmt::format("-{}", attempt));
    const int error = RenameWithoutReplacing(path_, name);
    if (error == 0) earlier_renamed_to_ = name;
    if (error == 0 || error == ENOENT) return {};
    if (error != EEXIST) return SystemError("cannot rename the earlier " + path_, error);
  }
}

Error OutputFile::Failure(int number) const {
  Error error = SystemError("cannot write " + name(), number);
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) {
    error.message += "; free some space, shorten the window, or name another place with -o";
  } else if (number == ENOENT) {
    error.message += "; create its directory first";
  } else if (number == EACCES || number == EROFS) {
    error.message += "; name another place with -o";
  }
  return error;
}

}  // namespace profd::client
