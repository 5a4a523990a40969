#include "daemon/record/pipeline/host_info.h"

#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <fstream>

#include "daemon/base/cpu_file.h"
#include "daemon/record/process/kernel_reader.h"
#include "daemon/record/rings/collector.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr ino_t kInitialPidNamespace = 0xEFFFFFFC;

std::string CpuModel(const SystemRoots& roots) {
  std::ifstream file(roots.proc + "/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    if (line.starts_with("model name")) return std::string(Trim(line.substr(line.find(':') + 1)));
  }
  return "";
}

}  // namespace

Status CheckNamespaces(const SystemRoots& roots) {
  struct stat space{};
  if (stat((roots.proc + "/self/ns/pid").c_str(), &space) == 0 &&
      space.st_ino != kInitialPidNamespace) {
    return Error{Code::kFailedPrecondition,
                 "profd is in a pid namespace of its own, from which the host's processes would "
                 "all look like the idle task. Run it in the host's pid namespace: --pid=host for "
                 "Docker and Podman, hostPID: true in Kubernetes"};
  }
  const std::string offsets = ReadFile(roots.proc + "/self/timens_offsets").value_or("");
  if (offsets.find_first_of("123456789") != std::string::npos) {
    return Error{Code::kFailedPrecondition,
                 "profd is in a time namespace whose clocks differ from those in the kernel's "
                 "records. Run it in the host's time namespace"};
  }
  return {};
}

Result<HostInfo> ReadHostInfo(const SystemRoots& roots) {
  utsname names{};
  struct sysinfo memory{};
  if (uname(&names) != 0 || sysinfo(&memory) != 0) return SystemError("cannot identify this host");
  PROFD_ASSIGN(const std::string boot_id, ReadFile(roots.proc + "/sys/kernel/random/boot_id"));
  PROFD_ASSIGN(const std::vector<int> online, OnlineCpus(roots));
  const std::vector<int> possible =
      ReadCpuList(roots.sys + "/devices/system/cpu/possible").value_or(online);
  return HostInfo{
      .boot_id = std::string(Trim(boot_id)),
      .hostname = names.nodename,
      .kernel_release = names.release,
      .architecture = names.machine,
      .cpu_model = CpuModel(roots),
      .memory_bytes = uint64_t{memory.totalram} * memory.mem_unit,
      .cpus_available = static_cast<uint32_t>(possible.empty() ? 1 : possible.back() + 1),
      .cpus_online = static_cast<uint32_t>(online.size()),
      .kernel_build_id = BuildIdInNotes(ReadFile(roots.sys + "/kernel/notes").value_or(""))};
}

std::string ReadHostname() {
  utsname names{};
  return uname(&names) == 0 ? names.nodename : "";
}

}  // namespace profd
