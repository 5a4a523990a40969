#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lib/recording/binary.h"
#include "lib/recording/process_key.h"

namespace profd {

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
