// Reading the kernel's counters in /proc and in either version of the cgroup filesystem.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace profd {

// Tests point these at trees of their own.
struct HostRoots {
  std::string proc = "/proc";
  std::string cgroups;  // Empty for the host's /sys/fs/cgroup.
};

// The number after `key` in a file of "key number" lines.
Result<uint64_t> ReadKeyed(const std::string& path, std::string_view key);
std::optional<uint64_t> FindKeyed(std::string_view text, std::string_view key);

// The microseconds for which some task has stalled, from a pressure file.
Result<uint64_t> ReadStallTime(const std::string& path);

// Of all CPUs together, in ticks.
struct CpuTimes {
  uint64_t busy = 0;
  uint64_t idle = 0;
  uint64_t iowait = 0;
  uint64_t steal = 0;
};
Result<CpuTimes> ReadCpuTimes(const std::string& proc);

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
