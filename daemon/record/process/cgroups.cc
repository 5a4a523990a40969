#include "daemon/record/process/cgroups.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kRemovedCgroupsAllowed = 1024;
constexpr size_t kMostCgroups = 200'000;
// Exiting tasks still run for a moment in a cgroup that has been removed.
constexpr Nanos kRemovalGrace = kSecond;

}  // namespace

std::string UnifiedHierarchyForSamples(const SystemRoots& roots) {
  const std::string own = ReadFile(roots.proc + "/self/cgroup").value_or("");
  for (const std::string_view line : Split(own, '\n')) {
    const auto fields = Split(line, ':');
    if (fields.size() > 2 && fields[0] != "0" &&
        std::ranges::count(Split(fields[1], ','), "perf_event") > 0) {
      return "";
    }
  }
  for (const char* place : {"/fs/cgroup", "/fs/cgroup/unified"}) {
    std::string mount = roots.host + roots.sys + place;
    if (access((mount + "/cgroup.controllers").c_str(), F_OK) == 0) return mount;
  }
  return "";
}

std::vector<Cgroup> ListCgroups(const std::string& mount) {
  namespace fs = std::filesystem;
  std::vector<Cgroup> cgroups;
  // Not a recursive iterator, which gives up when a cgroup vanishes under it.
  for (std::vector<std::string> paths = {""}; !paths.empty() && cgroups.size() < kMostCgroups;) {
    const std::string path = std::move(paths.back());
    paths.pop_back();
    struct stat directory{};
    if (stat((mount + path).c_str(), &directory) != 0) continue;
    // On the 64-bit kernels whose samples carry a cgroup, its ID is its inode number.
    cgroups.push_back({directory.st_ino, path.empty() ? "/" : path});
    std::error_code error;
    for (fs::directory_iterator entry(mount + path, error), end; entry != end;
         entry.increment(error)) {
      if (entry->is_directory(error))
        paths.push_back(path + "/" + entry->path().filename().string());
    }
  }
  return cgroups;
}

std::shared_ptr<const Cgroup> CgroupForPath(std::string path) {
  const uint64_t id = std::hash<std::string>()(path) >> 16 | 1;
  return std::make_shared<Cgroup>(Cgroup{id, std::move(path)});
}

void CgroupTable::Add(Nanos time, Cgroup cgroup) {
  Entry& entry = entries_[cgroup.id];
  entry = {std::make_shared<Cgroup>(std::move(cgroup)), time};
}

void CgroupTable::Merge(Nanos began, std::vector<Cgroup> listed) {
  erase_if(entries_, [&](const auto& entry) { return entry.second.seen < began - kRemovalGrace; });
  for (Cgroup& cgroup : listed) Add(began, std::move(cgroup));
  listed_ = entries_.size();
}

const std::shared_ptr<const Cgroup>& CgroupTable::Find(uint64_t id, Nanos time) {
  Entry& entry = entries_[id];
  if (!entry.cgroup) entry.cgroup = std::make_shared<Cgroup>(Cgroup{id, ""});
  entry.seen = time;
  return entry.cgroup;
}

bool CgroupTable::wants_listing() const {
  return entries_.size() > 2 * listed_ + kRemovedCgroupsAllowed;
}

}  // namespace profd
