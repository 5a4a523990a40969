// Runs an operator's program as another user, with nothing of the daemon's.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace profd {

struct Account {
  std::string name;
  std::string home = "/";
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// By name or by number. A number needs no entry in the user database.
Result<Account> FindAccount(const std::string& user);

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
