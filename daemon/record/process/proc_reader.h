// Reads one process from /proc. Any of this may block for as long as the process likes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/base/system_roots.h"
#include "lib/base/clock.h"

namespace profd {

struct ScannedThread {
  int32_t tid = 0;
  std::string name;
  bool exiting = false;
};

struct ScannedMapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  std::string path;

  bool operator==(const ScannedMapping&) const = default;
};

// A process as it was at some moments between `began` and `ended`.
struct ScannedProcess {
  int32_t pid = 0;
  Nanos began = 0;
  Nanos ended = 0;
  int32_t parent_pid = 0;
  Nanos born = 0;  // To a clock tick, and too early if the host has slept since.
  std::vector<ScannedThread> threads;    // Empty if it is gone.
  std::vector<ScannedMapping> mappings;  // The executable ones, in order.
  bool denied = false;                   // Its mappings may not be read.
  uint64_t program_at = 0;               // Where its main program's code starts. 0 if unknown.
};

struct TaskStat {
  std::string name;
  int32_t parent_pid = 0;
  uint32_t flags = 0;
  uint64_t start_ticks = 0;
  uint64_t start_of_code = 0;
  uint64_t start_of_arguments = 0;
  uint64_t end_of_arguments = 0;
};

std::optional<TaskStat> ParseTaskStat(std::string_view text);

// Empty unless the line is of an executable mapping.
std::optional<ScannedMapping> ParseMapsLine(std::string_view line);

// The path in /proc/PID/cgroup that best tells where a process belongs.
std::string ParseCgroupPath(std::string_view text);

std::vector<int32_t> ListProcesses(const SystemRoots& roots);
ScannedProcess ScanProcess(const SystemRoots& roots, int32_t pid);

// All that a thread has mapped and cannot write, executable or not, in order.
std::vector<ScannedMapping> ReadOnlyMappings(const SystemRoots& roots, int32_t tid);

// Empty if the thread is gone.
std::string ReadCgroupPath(const SystemRoots& roots, int32_t pid, int32_t tid);

}  // namespace profd
