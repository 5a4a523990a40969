#include "daemon/watch/host_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <memory>

#include "daemon/base/cpu_file.h"
#include "daemon/base/host_path.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kMostCgroupsWalked = 8192;

Error Unexpected(const std::string& path, std::string_view missing) {
  return {Code::kUnimplemented, path + " has no " + std::string(missing)};
}

}  // namespace

Result<std::string> CounterFile::FirstLine() {
  if (!fd_.valid()) {
    PROFD_ASSIGN(fd_, OpenFile(path_, O_RDONLY));
  }
  std::array<char, 512> bytes;
  const ssize_t count = pread(fd_.get(), bytes.data(), bytes.size(), 0);
  if (count < 0) return SystemError("cannot read " + path_);
  const std::string_view text(bytes.data(), count);
  return std::string(text.substr(0, text.find('\n')));
}

std::optional<uint64_t> FindKeyed(std::string_view text, std::string_view key) {
  for (std::string_view line : Split(text, '\n')) {
    if (TakeWord(line) == key) return ParseInteger<uint64_t>(TakeWord(line));
  }
  return std::nullopt;
}

Result<uint64_t> ReadKeyed(const std::string& path, std::string_view key) {
  PROFD_ASSIGN(const std::string text, ReadFile(path));
  if (const auto number = FindKeyed(text, key)) return *number;
  return Unexpected(path, key);
}

Result<uint64_t> ReadStallTime(const std::string& path) {
  CounterFile pressure(path);
  return ReadStallTime(pressure);
}

Result<uint64_t> ReadStallTime(CounterFile& pressure) {
  PROFD_ASSIGN(const std::string line, pressure.FirstLine());
  const auto total = ParseInteger<uint64_t>(std::string_view(line).substr(line.rfind('=') + 1));
  if (!line.starts_with("some ") || !total) return Unexpected(pressure.path(), "total");
  return *total;
}

Result<CpuTimes> ReadCpuTimes(CounterFile& stat) {
  PROFD_ASSIGN(const std::string line, stat.FirstLine());
  std::string_view rest = line;
  if (TakeWord(rest) != "cpu") return Unexpected(stat.path(), "CPU times");
  std::array<uint64_t, 8> ticks{};
  for (uint64_t& field : ticks) field = ParseInteger<uint64_t>(TakeWord(rest)).value_or(0);
  const auto [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
  return CpuTimes{user + nice + system + irq + softirq, idle, iowait, steal};
}

uint64_t DirectoryIdentity(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) ? info.st_ino : 0;
}

CgroupTree::CgroupTree(const HostRoots& roots)
    : root_(roots.cgroups.empty() ? HostPath("/sys/fs/cgroup") : roots.cgroups),
      unified_(access((root_ + "/cgroup.controllers").c_str(), F_OK) == 0) {}

std::string CgroupTree::Directory(std::string_view hierarchy, const std::string& cgroup) const {
  return unified_ ? root_ + cgroup : root_ + "/" + std::string(hierarchy) + cgroup;
}

std::vector<std::string> CgroupTree::Subtree(std::string_view hierarchy,
                                             const std::string& cgroup) const {
  if (DirectoryIdentity(Directory(hierarchy, cgroup)) == 0) return {};
  std::vector<std::string> found = {cgroup};
  for (size_t i = 0; i < found.size() && found.size() < kMostCgroupsWalked; ++i) {
    const std::unique_ptr<DIR, int (*)(DIR*)> directory(
        opendir(Directory(hierarchy, found[i]).c_str()), closedir);
    while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
      if (found.size() == kMostCgroupsWalked) break;
      const std::string_view name = entry->d_name;
      if (entry->d_type == DT_DIR && name != "." && name != "..") {
        found.push_back(found[i] + "/" + entry->d_name);
      }
    }
  }
  return found;
}

std::optional<double> CgroupTree::Quota(const std::string& cgroup) const {
  const std::string directory = Directory("cpu", cgroup);
  const auto line = [&](const char* name) {
    return CounterFile(directory + name).FirstLine().value_or("");
  };
  const std::string text =
      unified_ ? line("/cpu.max") : line("/cpu.cfs_quota_us") + " " + line("/cpu.cfs_period_us");
  std::string_view rest = text;
  const uint64_t quota = ParseInteger<uint64_t>(TakeWord(rest)).value_or(0);  // Or "max", or -1.
  const uint64_t period = ParseInteger<uint64_t>(TakeWord(rest)).value_or(0);
  if (quota == 0 || period == 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

double CgroupTree::Allowance(const std::string& cgroup) const {
  auto cpus = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  const char* cpuset = unified_ ? "/cpuset.cpus.effective" : "/cpuset.effective_cpus";
  for (std::string level = cgroup; !level.empty(); level.resize(level.rfind('/'))) {
    cpus = std::min(cpus, Quota(level).value_or(cpus));
    const size_t count = ReadCpuList(Directory("cpuset", level) + cpuset).value_or({}).size();
    if (count > 0) cpus = std::min(cpus, static_cast<double>(count));
  }
  return cpus;
}

}  // namespace profd
