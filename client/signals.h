#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>

namespace profd::client {

// Takes SIGINT, SIGTERM, SIGHUP and SIGQUIT on a thread of its own, removes unfinished files, and
// then lets the signal end the process. Create it before any other thread.
class Signals {
 public:
  // Returns true if the process is to go on.
  using Interceptor = std::function<bool(const siginfo_t&)>;

  Signals();
  Signals(const Signals&) = delete;
  ~Signals();

  // No signal is acted on while the result lives.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> Postpone();

  void RemoveIfEnded(const std::string& path);
  void Forget(const std::string& path);
  void Intercept(Interceptor interceptor);

  // Undoes this object's changes to the calling thread, as a child must before it execs.
  void Restore() const;

 private:
  void Watch();

  sigset_t watched_{};
  sigset_t original_mask_{};
  sighandler_t original_file_size_action_;
  std::recursive_mutex mutex_;
  std::set<std::string> unfinished_;
  Interceptor interceptor_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace profd::client
