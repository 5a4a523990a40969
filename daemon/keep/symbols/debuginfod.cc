#include "daemon/keep/symbols/debuginfod.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <map>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/safe_open.h"
#include "lib/base/text.h"
#include "worker/names/debuginfod_fetch.h"
#include "worker/sandbox/sandbox.h"
#include "worker/sandbox/worker.h"

namespace profd {
namespace {

// Otherwise each binary of a query would wait for a server that is down.
constexpr Nanos kPauseAfterFailure = 30 * kSecond;
constexpr Nanos kPauseAfterMiss = 10 * kMinute;

std::vector<std::string> EnvironmentFor(const std::vector<std::string>& urls, uint64_t most_bytes) {
  // The path is relative, since nobody may not pass through the state directory.
  std::vector<std::string> variables = {fmt::format("DEBUGINFOD_URLS={}", fmt::join(urls, " ")),
                                        "DEBUGINFOD_CACHE_PATH=.", "DEBUGINFOD_TIMEOUT=10",
                                        "DEBUGINFOD_RETRY_LIMIT=0",
                                        fmt::format("DEBUGINFOD_MAXSIZE={}", most_bytes)};
  for (const char* name : {"http_proxy", "https_proxy", "no_proxy", "LD_LIBRARY_PATH"}) {
    if (const char* value = std::getenv(name))
      variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

// Returns its wait status.
Result<int> RunFetcher(std::string hex, const std::string& directory,
                       std::vector<std::string> variables) {
  PROFD_ASSIGN(std::string program, InstalledWorker());
  std::vector<char*> environment;
  for (std::string& variable : variables) environment.push_back(variable.data());
  environment.push_back(nullptr);
  char* arguments[] = {program.data(), const_cast<char*>(kFetchFlag), hex.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());
  for (const int fd : {0, 1, 2}) {
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);  // It blocks no signal.
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments, environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("cannot run " + program, error);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

}  // namespace

void Debuginfod::Configure(const SymbolsConfig& config) {
  const std::lock_guard lock(mutex_);
  config_ = config;
  problem_.reset();
  misses_.clear();
}

bool Debuginfod::enabled() const {
  const std::lock_guard lock(mutex_);
  return !config_.debuginfod.empty() && config_.disk > 0;
}

Result<UniqueFd> Debuginfod::Fetch(const std::string& build_id) {
  const std::string hex = ToHex(build_id);
  if (Result<UniqueFd> cached = OpenCached(hex); cached.ok()) return cached;
  const std::lock_guard alone(changing_files_);
  if (Result<UniqueFd> cached = OpenCached(hex); cached.ok()) return cached;

  std::unique_lock lock(mutex_);
  std::erase_if(misses_, [](const auto& miss) { return miss.second.until < MonotonicNow(); });
  if (const auto miss = misses_.find(hex); miss != misses_.end()) return miss->second.error;
  if (problem_ && MonotonicNow() < paused_until_) return *problem_;
  const SymbolsConfig config = config_;
  lock.unlock();

  const Status downloaded = Download(hex, config);
  Result<UniqueFd> file = downloaded.ok() ? OpenCached(hex) : downloaded.error();
  PruneTo(config.disk);

  lock.lock();
  const bool failed = !file.ok() && file.error().code == Code::kUnavailable;
  if (failed && !problem_) Log(LogLevel::kWarning, "{}", file.error().message);
  problem_ = failed ? std::optional(file.error()) : std::nullopt;
  paused_until_ = MonotonicNow() + kPauseAfterFailure;
  if (!file.ok() && !failed) misses_[hex] = {file.error(), MonotonicNow() + kPauseAfterMiss};
  return file;
}

Result<UniqueFd> Debuginfod::OpenCached(const std::string& hex) const {
  PROFD_ASSIGN(const UniqueFd root, OpenFile(directory_, O_PATH | O_DIRECTORY));
  PROFD_ASSIGN(const UniqueFd found, ResolveInRoot(root.get(), "/" + hex));
  return ReopenRegularFile(found.get());
}

// The fetcher owns only an empty folder, inside one that no other process of nobody can enter.
Status Debuginfod::Download(const std::string& hex, const SymbolsConfig& config) {
  const auto failure = [](const std::string& cause) {
    return Error{Code::kUnavailable,
                 "debug files cannot be fetched from symbols.debuginfod: " + cause};
  };
  const std::string folder = JoinPath(directory_, "partial");
  const auto run = [&]() -> Result<int> {
    PROFD_TRY(disk_.MakeDirectory(directory_));
    PROFD_TRY(disk_.RemoveTree(folder));
    PROFD_TRY(disk_.MakeDirectory(folder));
    if (lchown(folder.c_str(), worker::kNobody, worker::kNobody) != 0) {
      return SystemError("cannot change the owner of " + folder);
    }
    PROFD_ASSIGN(const DiskSpace space, disk_.Space(directory_));
    if (space.Shortfall(1) > 0) return Error{Code::kUnavailable, "the disk is almost full"};
    const uint64_t room = std::min(config.disk, space.available - space.reserve());
    return RunFetcher(hex, folder, EnvironmentFor(config.debuginfod, room));
  };
  const Result<int> status = run();
  if (!status.ok()) return failure(status.error().message);
  const int killed_for = WTERMSIG(*status) == SIGXFSZ ? EFBIG : ETIME;
  switch (const int number = WIFEXITED(*status) ? WEXITSTATUS(*status) : killed_for) {
    case 0:
      break;
    case ENOENT:
      return Error{Code::kNotFound, "no server has it"};
    case EFBIG:
      return Error{Code::kResourceExhausted,
                   "its debug file is larger than symbols.disk or the free space"};
    case ELIBACC:
      return failure("libdebuginfod.so.1 is missing; install libdebuginfod1");
    default:
      return failure(SystemError("the download failed", number).message + "; check the URLs");
  }
  PROFD_ASSIGN(const UniqueFd made,
               OpenFile(JoinPath(folder, hex), O_PATH | O_DIRECTORY | O_NOFOLLOW));
  if (renameat(made.get(), "debuginfo", AT_FDCWD, JoinPath(directory_, hex).c_str()) != 0) {
    return SystemError("cannot keep the download");
  }
  return {};
}

void Debuginfod::Prune() {
  const std::lock_guard alone(changing_files_);
  std::unique_lock lock(mutex_);
  const uint64_t most_bytes = config_.debuginfod.empty() ? 0 : config_.disk;
  lock.unlock();
  PruneTo(most_bytes);
}

// The oldest go first.
void Debuginfod::PruneTo(uint64_t most_bytes) {
  std::multimap<time_t, std::pair<std::string, uint64_t>, std::greater<>> files;
  for (const std::string& name : ListDirectory(directory_).value_or({})) {
    const std::string path = JoinPath(directory_, name);
    if (struct stat status{}; lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      files.insert({status.st_ctime, {path, status.st_size}});
    } else {
      (void)disk_.RemoveTree(path);
    }
  }
  uint64_t bytes = 0;
  for (const auto& [changed, file] : files) {
    if ((bytes += file.second) > most_bytes) (void)disk_.Remove(file.first);
  }
}

std::vector<std::string> Debuginfod::Warnings() const {
  const std::lock_guard lock(mutex_);
  if (!problem_) return {};
  return {problem_->message};
}

}  // namespace profd
