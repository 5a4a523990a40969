#include "client/signals.h"

#include <pthread.h>
#include <unistd.h>

namespace profd::client {
namespace {

// Ignored by default, so borrowing it changes nothing for anyone.
constexpr int kStopWatching = SIGURG;

[[noreturn]] void DieOf(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  _exit(128 + number);  // A container's first process is immune to its own signals.
}

}  // namespace

// With SIGXFSZ ignored, passing `ulimit -f` is an ordinary failed write.
Signals::Signals() : original_file_size_action_(signal(SIGXFSZ, SIG_IGN)) {
  sigemptyset(&watched_);
  sigaddset(&watched_, kStopWatching);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    // As under nohup.
    if (action.sa_handler != SIG_IGN) sigaddset(&watched_, number);
  }
  pthread_sigmask(SIG_BLOCK, &watched_, &original_mask_);
  thread_ = std::thread([this] { Watch(); });
}

Signals::~Signals() {
  stopping_ = true;
  pthread_kill(thread_.native_handle(), kStopWatching);
  thread_.join();
  Restore();
}

std::unique_lock<std::recursive_mutex> Signals::Postpone() { return std::unique_lock(mutex_); }

void Signals::RemoveIfEnded(const std::string& path) {
  const auto lock = Postpone();
  unfinished_.insert(path);
}

void Signals::Forget(const std::string& path) {
  const auto lock = Postpone();
  unfinished_.erase(path);
}

void Signals::Intercept(Interceptor interceptor) {
  const auto lock = Postpone();
  interceptor_ = std::move(interceptor);
}

void Signals::Restore() const {
  signal(SIGXFSZ, original_file_size_action_);
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
}

void Signals::Watch() {
  while (!stopping_) {
    siginfo_t info{};
    if (sigwaitinfo(&watched_, &info) < 0 || info.si_signo == kStopWatching) continue;
    const auto lock = Postpone();
    if (interceptor_ && interceptor_(info)) continue;
    for (const std::string& path : unfinished_) unlink(path.c_str());
    DieOf(info.si_signo);
  }
}

}  // namespace profd::client
