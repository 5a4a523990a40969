#include "support/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <map>
#include <mutex>

#include "lib/base/file.h"
#include "lib/base/units.h"
#include "support/check.h"

namespace profd::test {
namespace {

UniqueFd OutputFile() {
  UniqueFd fd(memfd_create("output", MFD_CLOEXEC));
  fcntl(fd.get(), F_SETFL, O_APPEND);
  return fd;
}

std::string ContentOf(const UniqueFd& fd) {
  return Must(ReadFile("/proc/self/fd/" + std::to_string(fd.get()), 2 * kGiB));
}

// Kills process groups when this process ends, even by SIGKILL. Each has a pipe, and whichever end
// of it the kernel closes first makes the other signal its owner. Unlike a parent-death signal,
// this reaches grandchildren, and outlasts a change of user and the thread that started the child.
class Leashes {
 public:
  static Leashes& OfThisProcess() {
    static Leashes& leashes = *new Leashes;  // A static Child may outlive other statics.
    return leashes;
  }

  void Add(int group) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    for (const int end : ends) {
      fcntl(end, F_SETOWN, -group);
      fcntl(end, F_SETSIG, SIGKILL);
      fcntl(end, F_SETFL, O_ASYNC);
    }
    const std::lock_guard lock(mutex_);
    pipes_[group] = {UniqueFd(ends[0]), UniqueFd(ends[1])};
  }

  void Remove(int group) {
    const std::lock_guard lock(mutex_);
    pipes_.erase(group);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::array<UniqueFd, 2>> pipes_;
};

}  // namespace

Argv operator+(Argv first, const Argv& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Child::Child(const Argv& argv, const std::string& directory)
    : out_(OutputFile()), err_(OutputFile()) {
  std::vector<char*> words;
  for (const std::string& word : argv) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, out_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err_.get(), STDERR_FILENO);
  if (!directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(&pid_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Must(SystemError("cannot run " + argv[0], error));
  Leashes::OfThisProcess().Add(pid_);
}

Child::~Child() {
  // Unreaped until now, the leader has kept the group's number from being reused.
  kill(-pid_, SIGKILL);
  Leashes::OfThisProcess().Remove(pid_);
  waitpid(pid_, nullptr, 0);
}

void Child::Signal(int signal) const {
  kill(pid_, signal);
  if (signal != SIGSTOP) return;
  // Its other threads run on until the one that takes the signal has had a CPU.
  Eventually([&] {
    siginfo_t info{};
    return waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
  });
}

bool Child::Running() {
  siginfo_t info{};
  if (status_ < 0 && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
      info.si_pid != 0) {
    status_ = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
  }
  return status_ < 0;
}

Outcome Child::Wait(Nanos limit) {
  const Nanos deadline = MonotonicNow() + limit;
  while (Running()) {
    if (MonotonicNow() > deadline) kill(-pid_, SIGKILL);
    Sleep(5 * kMillisecond);
  }
  return {status_, out(), err()};
}

std::string Child::out() const { return ContentOf(out_); }
std::string Child::err() const { return ContentOf(err_); }

bool Child::AwaitOutput(const std::string& text) const {
  return Eventually([&] { return (out() + err()).find(text) != std::string::npos; });
}

Outcome RunCommand(const Argv& argv, const std::string& directory) {
  return Child(argv, directory).Wait();
}

std::string OutputOf(const Argv& argv, const std::string& directory) {
  Outcome outcome = RunCommand(argv, directory);
  if (outcome.status != 0) {
    throw std::runtime_error(testing::PrintToString(argv) + " exited with " +
                             std::to_string(outcome.status) + ":\n" + outcome.err);
  }
  return std::move(outcome.out);
}

}  // namespace profd::test
