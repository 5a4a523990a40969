// Reading the kernel's counters in /proc and in either version of the cgroup filesystem.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Tests point these at trees of their own.
struct HostRoots {
  std::string proc = "/proc";
  std::string cgroups;  // Empty for the host's /sys/fs/cgroup.
};

// Stays open once it has been read, since opening it costs more than reading it again.
class CounterFile {
 public:
  explicit CounterFile(std::string path) : path_(std::move(path)) {}

  // /proc/stat is long on a large host, and only its first line matters.
  Result<std::string> FirstLine();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  UniqueFd fd_;
};

// The number after `key` in a file of "key number" lines.
Result<uint64_t> ReadKeyed(const std::string& path, std::string_view key);
std::optional<uint64_t> FindKeyed(std::string_view text, std::string_view key);

// The microseconds for which some task has stalled, from a pressure file.
Result<uint64_t> ReadStallTime(CounterFile& pressure);
Result<uint64_t> ReadStallTime(const std::string& path);

// Of all CPUs together, in ticks.
struct CpuTimes {
  uint64_t busy = 0;
  uint64_t idle = 0;
  uint64_t iowait = 0;
  uint64_t steal = 0;
};
Result<CpuTimes> ReadCpuTimes(CounterFile& stat);

// The inode number, which tells a cgroup from an earlier one of its name; 0 if there is none.
uint64_t DirectoryIdentity(const std::string& path);

class CgroupTree {
 public:
  explicit CgroupTree(const HostRoots& roots);

  bool unified() const { return unified_; }

  // The directory of `cgroup` in the hierarchy of a version 1 controller, or of "unified".
  // Under version 2 they are all the same.
  std::string Directory(std::string_view hierarchy, const std::string& cgroup) const;

  // The cgroup and those below it, up to a few thousand. Empty if it does not exist.
  std::vector<std::string> Subtree(std::string_view hierarchy, const std::string& cgroup) const;

  // The cgroup's own limit, in CPUs.
  std::optional<double> Quota(const std::string& cgroup) const;
  // The CPUs that it can use, under its ancestors' limits and its cpuset too.
  double Allowance(const std::string& cgroup) const;

 private:
  std::string root_;
  bool unified_;
};

}  // namespace profd
