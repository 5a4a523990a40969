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

std::vector<std::string> EnvironmentFor(const SymbolsConfig& config) {
  // The path is relative, since nobody may not pass through the state directory.
  std::vector<std::string> variables = {
      fmt::format("DEBUGINFOD_URLS={}", fmt::join(config.debuginfod, " ")),
      "DEBUGINFOD_CACHE_PATH=.", "DEBUGINFOD_TIMEOUT=10", "DEBUGINFOD_RETRY_LIMIT=0",
      fmt::format("DEBUGINFOD_MAXSIZE={}", config.disk)};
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
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments, environment.data());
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
}

bool Debuginfod::enabled() const {
  const std::lock_guard lock(mutex_);
  return !config_.debuginfod.empty() && config_.disk > 0;
}

Result<UniqueFd> Debuginfod::Fetch(const std::string& build_id) {
  const std::string hex = ToHex(build_id);
  if (Result<UniqueFd> cached = OpenCached(hex); cached.ok()) return cached;
  std::unique_lock lock(mutex_);
  if (problem_ && MonotonicNow() < paused_until_) return *problem_;
  const SymbolsConfig config = config_;
  lock.unlock();
  const Status downloaded = Download(hex, config);
  Result<UniqueFd> file = downloaded.ok() ? OpenCached(hex) : downloaded.error();
  Prune(config.disk);

  lock.lock();
  const bool failed = !file.ok() && file.error().code == Code::kUnavailable;
  if (failed && !problem_) Log(LogLevel::kWarning, "{}", file.error().message);
  problem_ = failed ? std::optional(file.error()) : std::nullopt;
  paused_until_ = MonotonicNow() + kPauseAfterFailure;
  return file;
}

// The library notes a miss with an empty file.
Result<UniqueFd> Debuginfod::OpenCached(const std::string& hex) const {
  PROFD_ASSIGN(const UniqueFd root, OpenFile(directory_, O_PATH | O_DIRECTORY));
  PROFD_ASSIGN(const UniqueFd found, ResolveInRoot(root.get(), "/" + hex + "/debuginfo"));
  struct stat status{};
  if (fstat(found.get(), &status) != 0 || status.st_size == 0) {
    return Error{Code::kNotFound, "no server has it"};
  }
  return ReopenRegularFile(found.get());
}

Status Debuginfod::Download(const std::string& hex, const SymbolsConfig& config) const {
  const auto failure = [](const std::string& cause) {
    return Error{Code::kUnavailable,
                 "debug files cannot be fetched from symbols.debuginfod: " + cause};
  };
  Status made = MakeDirectories(directory_);
  if (made.ok() && lchown(directory_.c_str(), worker::kNobody, worker::kNobody) != 0) {
    made = SystemError("cannot change the owner of " + directory_);
  }
  const Result<int> status =
      made.ok() ? RunFetcher(hex, directory_, EnvironmentFor(config)) : made.error();
  if (!status.ok()) return failure(status.error().message);
  switch (const int number = WIFEXITED(*status) ? WEXITSTATUS(*status) : ETIME) {
    case 0:
      return {};
    case ENOENT:
      return Error{Code::kNotFound, "no server has it"};
    case EFBIG:
      return Error{Code::kResourceExhausted, "its debug file is larger than symbols.disk"};
    case ELIBACC:
      return failure("libdebuginfod.so.1 is missing; install libdebuginfod1");
    default:
      return failure(SystemError("the download failed", number).message + "; check the URLs");
  }
}

// The oldest go first. The library itself removes only what has been unused for a week.
void Debuginfod::Prune(uint64_t most_bytes) const {
  std::multimap<time_t, std::pair<std::string, uint64_t>, std::greater<>> folders;
  for (const std::string& name : ListDirectory(directory_).value_or({})) {
    const Result<UniqueFd> file = FromHex(name) ? OpenCached(name) : Error();
    struct stat status{};
    if (file.ok() && fstat(file->get(), &status) == 0) {
      folders.insert({status.st_ctime, {name, status.st_size}});
    }
  }
  uint64_t bytes = 0;
  for (const auto& [changed, folder] : folders) {
    if ((bytes += folder.second) <= most_bytes) continue;
    const Result<UniqueFd> opened =
        OpenFile(directory_ + "/" + folder.first, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (opened.ok()) unlinkat(opened->get(), "debuginfo", 0);
  }
}

std::vector<std::string> Debuginfod::Warnings() const {
  const std::lock_guard lock(mutex_);
  if (!problem_) return {};
  return {problem_->message};
}

}  // namespace profd
