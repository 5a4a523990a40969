// Every change that the history and the captures make to files. Tests override it to inject faults.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

struct DiskSpace {
  uint64_t total = 0;
  uint64_t available = 0;

  // What is left to the host: a twentieth of the filesystem, and at most 1 GiB.
  uint64_t reserve() const;
  // How much would have to be freed for `bytes` to fit beside the reserve.
  uint64_t Shortfall(uint64_t bytes) const;
};

struct WritableFile {
  UniqueFd fd;
  std::string path;
};

// Thread-safe. What it creates is private to the daemon's user.
class Disk {
 public:
  virtual ~Disk() = default;

  // Creates it, with its parents, unless it exists.
  virtual Status MakeDirectory(const std::string& path);
  // Creates it unless it exists, and keeps its content.
  virtual Result<WritableFile> Open(const std::string& path);
  virtual Status Write(const WritableFile& file, uint64_t offset, std::string_view bytes);
  virtual Status Sync(const WritableFile& file);
  virtual Status SyncDirectory(const std::string& path);
  virtual Status Rename(const std::string& from, const std::string& to);
  // A file or an empty directory. One that does not exist is no error.
  virtual Status Remove(const std::string& path);
  virtual Result<DiskSpace> Space(const std::string& path);

  // Atomically and durably. After an error the file has either its old or its new content.
  Status Replace(const std::string& path, std::string_view bytes);
  // Follows no symbolic link.
  Status RemoveTree(const std::string& path);
};

std::string JoinPath(std::string_view directory, std::string_view name);

// What a file of that size takes on a usual filesystem.
constexpr uint64_t DiskFootprint(uint64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

// Hard links to one file are equal.
struct StoredFile {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t footprint = 0;

  bool operator==(const StoredFile&) const = default;
};

// The files at or below `path`, which need not exist.
Result<std::vector<StoredFile>> FilesIn(const std::string& path);
uint64_t FootprintOf(const std::vector<StoredFile>& files);

}  // namespace profd
