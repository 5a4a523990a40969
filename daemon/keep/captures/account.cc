#include "daemon/keep/captures/account.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>

#include <optional>

#include "lib/base/shortage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

// Empty if the user database has no such entry.
Result<std::optional<Account>> LookUp(const std::string& user) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(64 * kKiB);
  const auto number = ParseInteger<uid_t>(user);
  const int code = number ? getpwuid_r(*number, &entry, buffer.data(), buffer.size(), &found)
                          : getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) {
    // Several other codes also mean that there is none.
    const Error error = SystemError("cannot look up captures.command_user", code);
    if (IsShortage(error)) return error;
    return std::nullopt;
  }
  Account account{entry.pw_name, entry.pw_dir, entry.pw_uid, entry.pw_gid};
  int count = 0;
  getgrouplist(entry.pw_name, entry.pw_gid, nullptr, &count);
  account.groups.resize(count);
  if (getgrouplist(entry.pw_name, entry.pw_gid, account.groups.data(), &count) < 0) count = 0;
  account.groups.resize(count);
  return account;
}

Result<Account> UnlistedCommandUser() {
  PROFD_ASSIGN(const std::optional<Account> owner, LookUp(std::to_string(kCommandUid)));
  if (!owner) return Account{std::string(kCommandUser), "/", kCommandUid, kCommandUid};
  return Error{Code::kFailedPrecondition,
               fmt::format("there is no user \"{}\", and its usual ID {} belongs to \"{}\"; create "
                           "it, or change captures.command_user",
                           kCommandUser, kCommandUid, Printable(owner->name))};
}

}  // namespace

Result<Account> FindAccount(const std::string& user) {
  PROFD_ASSIGN(const std::optional<Account> listed, LookUp(user));
  if (listed) return *listed;
  if (user == kCommandUser) return UnlistedCommandUser();
  // To setresuid, -1 means "unchanged", which here would be root.
  const auto number = ParseInteger<uid_t>(user);
  if (number && *number != static_cast<uid_t>(-1)) return Account{user, "/", *number, *number};
  return Error{Code::kFailedPrecondition,
               fmt::format("there is no user \"{}\"; create it, or change captures.command_user",
                           Printable(user))};
}

}  // namespace profd
