#include "daemon/keep/symbols/perf_map_finder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "daemon/base/host_path.h"
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/proc_status.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// File times and process start times both come from coarse clocks.
constexpr Nanos kClockSlack = 50 * kMillisecond;
constexpr Nanos kWholeSecondsSlack = 2 * kSecond;

Nanos OnBootClock(Nanos monotonic) { return monotonic + BootNow() - MonotonicNow(); }

// For what is missing once a thread has ended. Only a shortage is a failure.
template <typename T>
Result<T> OrEmpty(Result<T> result) {
  if (result.ok() || IsShortage(result.error())) return result;
  return T();
}

Result<std::optional<Nanos>> StartOnBootClock(uint32_t pid) {
  PROFD_ASSIGN(const std::string text, OrEmpty(ReadFile(fmt::format("/proc/{}/stat", pid))));
  const auto stat = ParseTaskStat(text);
  if (!stat) return std::nullopt;
  return static_cast<Nanos>(stat->start_ticks) * (kSecond / sysconf(_SC_CLK_TCK));
}

// Unlike statx, this works before Linux 5.8.
Result<std::vector<uint32_t>> MountOf(int fd) {
  PROFD_ASSIGN(const std::string text, OrEmpty(ReadFile(fmt::format("/proc/self/fdinfo/{}", fd))));
  return StatusNumbers(text, "mnt_id");
}

}  // namespace

Result<int> PerfMapFinder::Find(const ProcessHandle& process) {
  PROFD_TRY(Follow(process));
  if (!owner_) return Error{Code::kNotFound, "the process ended before its map was found"};
  Result<UniqueFd> map = OpenMap(owner_->tmp.get(), owner_->inner_pid, Chooser::kProcess);
  if (!map.ok() && IsShortage(map.error())) return map.error();
  if (!map.ok() && !map_.valid()) {
    // Like perf: an agent outside a container may write the map on its behalf.
    PROFD_ASSIGN(const UniqueFd host_tmp,
                 OrEmpty(OpenFile(HostPath("/tmp"), O_PATH | O_DIRECTORY)));
    Result<UniqueFd> hosts = OpenMap(host_tmp.get(), process.key.pid, Chooser::kHost);
    if (hosts.ok() || map.error().code == Code::kNotFound) map = std::move(hosts);
  }
  // Some programs delete their map as they exit, so the one that is held stays.
  if (!map.ok() && !map_.valid()) return map.error();
  if (map.ok()) map_ = *std::move(map);
  return map_.get();
}

Nanos PerfMapFinder::born() const { return owner_ ? owner_->born_boot - OnBootClock(0) : 0; }

void PerfMapFinder::Release() {
  map_.Reset();
  if (owner_) owner_->tmp.Reset();
}

// Nothing for a thread that has ended, even if it is not yet reaped.
Result<std::optional<PerfMapFinder::Owner>> PerfMapFinder::Examine(int32_t tid) {
  PROFD_ASSIGN(const std::string status, OrEmpty(ReadFile(fmt::format("/proc/{}/status", tid))));
  std::vector<uint32_t> pids = StatusNumbers(status, "NStgid");
  if (pids.empty()) pids = StatusNumbers(status, "Tgid");
  PROFD_ASSIGN(const UniqueFd root, OrEmpty(OpenProcessRoot(tid)));
  if (pids.empty() || !root.valid()) return std::nullopt;
  // Read last, so that a pid that was reused meanwhile shows as too young.
  PROFD_ASSIGN(const std::optional<Nanos> born, StartOnBootClock(pids.front()));
  if (!born) return std::nullopt;
  Owner owner{static_cast<int32_t>(pids.back()), pids.size() == 1, StatusNumbers(status, "Uid"),
              *born};
  const std::vector<uint32_t> gids = StatusNumbers(status, "Gid");
  if (owner.uids.empty() || gids.empty()) return std::nullopt;
  const FileUser user{std::ranges::count(owner.uids, 0U) > 0 ? 0 : owner.uids.back(),
                      {gids.back()}};
  PROFD_ASSIGN(owner.tmp, OrEmpty(ResolveInRootAs(root.get(), "/tmp", user)));
  return owner;
}

// Looks anew each time, since a process may change its user or its root.
Status PerfMapFinder::Follow(const ProcessHandle& process) {
  const int32_t pid = process.key.pid;
  const Nanos started = OnBootClock(process.key.started);
  PROFD_ASSIGN(std::optional<Owner> found, Examine(pid));
  if (!found) {
    // The main thread may have ended before the others.
    PROFD_ASSIGN(const auto tasks, OrEmpty(ListDirectory(fmt::format("/proc/{}/task", pid))));
    for (const std::string& task : tasks) {
      PROFD_ASSIGN(found, Examine(ParseInteger<int32_t>(task).value_or(0)));
      if (found) break;
    }
  }
  process_lives_ = found && found->born_boot <= started + kClockSlack;
  if (process_lives_) owner_ = std::move(found);
  if (owner_) return {};

  // It was gone at first sight. A map under its pid, written since it started, is still its own.
  for (const int32_t ancestor : process.ancestors) {
    PROFD_ASSIGN(std::optional<Owner> relative, Examine(ancestor));
    if (!relative || !relative->in_our_pid_namespace) continue;
    owner_ = Owner{pid, true, relative->uids, started, std::move(relative->tmp)};
    break;
  }
  return {};
}

Result<UniqueFd> PerfMapFinder::OpenMap(int directory, int32_t pid, Chooser chooser) const {
  if (directory < 0) return Error{Code::kNotFound, "it has no /tmp"};
  const std::string name = fmt::format("perf-{}.map", pid);
  // No link or mount at all: it could lend this process one of root's files.
  const UniqueFd path(openat(directory, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!path.valid() || fstat(path.get(), &status) != 0) return SystemError("/tmp/" + name);
  const auto refuse = [&](std::string_view why) {
    return Error{Code::kFailedPrecondition, fmt::format("/tmp/{} {}", name, why)};
  };
  if (!S_ISREG(status.st_mode)) return refuse("is not an ordinary file");
  PROFD_ASSIGN(const auto mount, MountOf(path.get()));
  PROFD_ASSIGN(const auto directory_mount, MountOf(directory));
  if (status.st_nlink > 1 || mount != directory_mount) {
    return refuse("is a hard link to another file, or has one mounted on it");
  }
  if (std::ranges::count(owner_->uids, status.st_uid) == 0) {
    if (status.st_uid != 0) return refuse("belongs to neither the process's user nor root");
    // In a pid namespace, anyone can take the number of one of root's processes.
    if (chooser == Chooser::kProcess && (status.st_mode & S_IROTH) == 0) {
      return refuse("belongs to root, and the process could not read it");
    }
  }
  const Nanos born_wall = owner_->born_boot + WallNow() - BootNow();
  const Nanos earliest =
      born_wall - (status.st_mtim.tv_nsec == 0 ? kWholeSecondsSlack : kClockSlack);
  if (std::pair(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) <
      std::pair(earliest / kSecond, earliest % kSecond)) {
    return refuse("was left by an earlier process with that pid");
  }
  return ReopenRegularFile(path.get());
}

}  // namespace profd
