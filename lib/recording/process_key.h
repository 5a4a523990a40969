#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include <memory>
#include "base/clock.h"

namespace profd {

// One program run by one process: a fork or an exec starts a new one. Unique within a boot.
struct ProcessKey {
  int32_t pid = 0;
  Nanos started = 0;  // The fork or exec; for a process found in /proc, when it was found.

  auto operator<=>(const ProcessKey&) const = default;
};

struct FileName;

struct FileRange {
  std::shared_ptr<const FileName> file;
  uint64_t start = 0;
  uint64_t end = 0;
};

// Where in /proc to look for a process's files.
struct ProcessHandle {
  ProcessKey key;
  int32_t tid = 0;  // A thread that lived lately. The main thread may have ended long ago.
  // Nearest first. Once the process is gone, these probably share its root.
  std::vector<int32_t> ancestors;
  std::shared_ptr<const FileRange> jit_dump;  // Null if it has mapped none.
};

}  // namespace profd
