#include "daemon/keep/captures/spool.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>

#include "daemon/keep/history/disk.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/recording/framing.h"

namespace profd {
namespace {

// Stops short of filling the filesystem, which may be the host's memory.
class SpoolSink final : public Sink {
 public:
  SpoolSink(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}

  Status Write(std::string_view bytes) override {
    if (bytes.size() > granted_) {
      granted_ = bytes.size() + kMiB;
      PROFD_ASSIGN(const DiskSpace space, Disk().Space(path_));
      if (space.Shortfall(granted_) > space.reserve() / 2) {
        return Error{Code::kResourceExhausted,
                     "there is no room for " + path_ + "; free some, or set TMPDIR for profd"};
      }
    }
    granted_ -= bytes.size();
    const Status written = WriteAll(fd_, bytes);
    return written.ok() ? written : written.error().Within(path_);
  }

 private:
  int fd_;
  std::string path_;
  uint64_t granted_ = 0;
};

}  // namespace

std::string SpoolPrefix(const std::string& directory, const std::string& state_dir) {
  const char* variable = std::getenv("TMPDIR");
  const char* fallback = variable != nullptr && variable[0] == '/' ? variable : "/tmp";
  // Unlike its path, this tells apart the state directories of two containers.
  struct stat info{};
  stat(state_dir.c_str(), &info);
  return fmt::format("{}/profd-capture-{:08x}-", directory.empty() ? fallback : directory,
                     Checksum(fmt::format("{} {}", info.st_dev, info.st_ino)));
}

void RemoveStaleSpools(const std::string& prefix) {
  const std::string directory = prefix.substr(0, prefix.rfind('/'));
  for (const std::string& name : ListDirectory(directory).value_or({})) {
    const std::string path = JoinPath(directory, name);
    struct stat info{};
    if (path.starts_with(prefix) && lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
        info.st_uid == geteuid()) {
      (void)Disk().RemoveTree(path);
    }
  }
}

Result<std::unique_ptr<Spool>> Spool::Create(const std::string& prefix, uid_t reader) {
  std::string path = prefix + "XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    Error error = SystemError("cannot create " + prefix + "XXXXXX");
    error.message += "; set TMPDIR for profd to a writable directory";
    return error;
  }
  auto spool = std::make_unique<Spool>(path, reader);
  if (chmod(path.c_str(), 0755) != 0) return SystemError("cannot open up " + path);
  return spool;
}

Spool::~Spool() { (void)Disk().RemoveTree(path_); }

Result<std::string> Spool::Add(const std::string& name, const std::function<Status(Sink&)>& write) {
  const std::string path = JoinPath(path_, name);
  PROFD_ASSIGN(const UniqueFd fd, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, 0400));
  SpoolSink sink(fd.get(), path);
  PROFD_TRY(write(sink));
  if (fchown(fd.get(), reader_, static_cast<gid_t>(-1)) != 0) {
    Error error = SystemError("cannot give " + path + " to captures.command_user");
    error.message += "; give profd CAP_CHOWN";
    return error;
  }
  return path;
}

}  // namespace profd
