#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "client/session.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd::client {

// A child that waits between fork and exec, so that its pid is known before its program runs.
//
// From Run on, an interrupt is meant for the child: the first reaches it as sent, and a second
// kills it. Once it has ended, it is a second interrupt that ends this process.
class HeldChild {
 public:
  static Result<std::unique_ptr<HeldChild>> Fork(Session& session,
                                                 const std::vector<std::string>& argv,
                                                 bool stdout_to_stderr);
  ~HeldChild();

  int pid() const { return pid_; }

  // Lets it exec and waits for its end. The result is its exit status, or 128 plus its signal.
  // An error is that of the exec.
  Result<int> Run();

 private:
  HeldChild(Session& session, std::string program, int pid, UniqueFd leash);

  bool OnSignal(const siginfo_t& info);

  Session& session_;
  std::string program_;
  int pid_;
  UniqueFd leash_;
  std::atomic<bool> ended_ = false;
  Nanos first_signal_ = 0;
};

}  // namespace profd::client
