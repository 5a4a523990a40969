// The user that captures.command runs as. Whoever has its uid can read each bundle: from the spool,
// through /proc/PID/fd and /proc/PID/root, or by ptrace. So by default it shares that with nothing.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace profd {

// The default user needs no entry in the user database. Its number is fixed, since one that an
// image's useradd picked would be some service's on the host. It lies above the ranges that systemd
// and SSSD hand out, and below 2^31. systemd/profd.sysusers and deploy/deb/postinst have it too.
inline constexpr std::string_view kCommandUser = "profd-command";
inline constexpr uid_t kCommandUid = 2'107'000'001;

struct Account {
  std::string name;
  std::string home = "/";
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// By name or by number. A number needs no entry in the user database.
Result<Account> FindAccount(const std::string& user);

}  // namespace profd
