#pragma once

#include <vector>

#include "daemon/record/process/cgroups.h"
#include "daemon/record/process/idle_filter.h"
#include "daemon/record/process/kernel_watch.h"
#include "daemon/record/process/model.h"

namespace profd {

// What runs on the host, as of the latest record. The attributor keeps it up to date from records,
// and the surveyor fills in from /proc what they cannot tell.
struct HostState {
  ProcessModel processes;
  KernelWatch kernel;
  IdleFilter idle;
  CgroupTable cgroups;
  // Where samples carry no cgroup: the processes whose cgroup is to be read.
  std::vector<ProcessHandle> wanted_cgroups;
};

}  // namespace profd
