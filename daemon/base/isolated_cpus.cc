#include "daemon/base/isolated_cpus.h"

#include <algorithm>
#include <iterator>

#include "daemon/base/cpu_file.h"

namespace profd {

IsolatedCpus IsolatedCpus::Read(const SystemRoots& roots) {
  // Without such CPUs a file is absent, empty or "(null)".
  const auto list = [&](const char* name) {
    return ReadCpuList(roots.sys + "/devices/system/cpu/" + name).value_or({});
  };
  return {list("isolated"), list("nohz_full")};
}

std::vector<int> IsolatedCpus::all() const {
  std::vector<int> cpus;
  std::ranges::set_union(reserved, tickless, std::back_inserter(cpus));
  return cpus;
}

}  // namespace profd
