// Runs an operator's program as another user, with nothing of the daemon's.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/keep/captures/account.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

struct Command {
  std::vector<std::string> argv;
  std::vector<std::string> environment;  // NAME=VALUE, besides PATH, HOME, USER and LANG.
  Nanos time_limit = kMinute;
  std::function<bool()> cancelled;  // Polled.
};

// Succeeds if it exits with status 0. Otherwise the error has the end of its output. Whatever is
// left of its process group is killed.
Status RunUnprivileged(const Command& command, const Account& account);

}  // namespace profd
