// The CPUs that the kernel's command line sets aside for work that must not be disturbed.
#pragma once

#include <vector>

#include "daemon/base/system_roots.h"

namespace profd {

// Each list is sorted.
struct IsolatedCpus {
  std::vector<int> reserved;  // By isolcpus: they run only what is put there by name.
  std::vector<int> tickless;  // By nohz_full: without isolcpus too, they run any program.

  static IsolatedCpus Read(const SystemRoots& roots);
  std::vector<int> all() const;
};

}  // namespace profd
