// Finds the very file that a process mapped. It may block on a stalled mount.
#pragma once

#include <cstdint>

#include <optional>
#include "daemon/record/process/mapping.h"
#include "daemon/record/process/process_handle.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// A mapping, in a form that another thread may hold.
struct FileUse {
  std::shared_ptr<const FileName> name;
  ProcessHandle process;
  uint64_t start = 0;
  uint64_t end = 0;
  Nanos mapped_at = 0;
  uint32_t user = 0;  // Behind the process.
};

// While a file's stamp stays the same, so does its content.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  Nanos modified_wall = 0;
  Nanos changed_wall = 0;

  bool operator==(const FileStamp&) const = default;

  static Result<FileStamp> Of(int fd);

  // File times are coarse, so a second write soon after the first may leave the stamp as it is.
  bool IsSettled() const;
};

// The wall time at which the file was created, if its filesystem tells.
std::optional<Nanos> BornAt(int fd);

struct MappedFile {
  UniqueFd path_fd;  // O_PATH.
  FileStamp stamp;
  bool rewritten = false;  // It is the same file, but its content may not be what was mapped.
  // Whoever mapped this device and inode between these times got this content. The range is empty
  // on filesystems where the two numbers may belong to several files.
  Nanos same_from = kNever;
  Nanos same_until = 0;
};

// Asks the process while it lives, and otherwise looks for the path in its root or an ancestor's.
// kNotFound means that the file is gone for good.
Result<MappedFile> FindMappedFile(const FileUse& use);

// A copy of the vdso that all 64-bit processes share with this one.
Result<UniqueFd> CopyVdso();

}  // namespace profd
