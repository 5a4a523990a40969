#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <string>
#include <vector>

#include "daemon/base/system_roots.h"
#include "daemon/record/process/process.h"

namespace profd {

// The mount of the hierarchy whose IDs samples carry, if that is the unified one. A version 1
// perf_event hierarchy is of no use, since systemd puts no unit in it.
std::string UnifiedHierarchyForSamples(const SystemRoots& roots);

// Every cgroup below a mount.
std::vector<Cgroup> ListCgroups(const std::string& mount);

// For a path from /proc, where the kernel's ID is not to be had.
std::shared_ptr<const Cgroup> CgroupForPath(std::string path);

// The paths of the IDs in samples.
class CgroupTable {
 public:
  void Add(Nanos time, Cgroup cgroup);

  // Replaces what was added before `began` by a listing that began then.
  void Merge(Nanos began, std::vector<Cgroup> listed);

  // An unknown ID gets an empty path.
  const std::shared_ptr<const Cgroup>& Find(uint64_t id, Nanos time);

  // No record tells of a removal, so the table must be compared with a listing now and then.
  bool wants_listing() const;
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::shared_ptr<const Cgroup> cgroup;
    Nanos seen = 0;
  };

  boost::unordered_flat_map<uint64_t, Entry> entries_;
  size_t listed_ = 0;
};

}  // namespace profd
