#include "process/users.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/unique_fd.h"

namespace profd {

std::optional<uint32_t> UserBehind(int32_t pid, const std::string& proc) {
  const std::string directory = proc + "/" + std::to_string(pid);
  // Opened first, so that a process that ends meanwhile does not pass for one with no namespace.
  UniqueFd space(open((directory + "/ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (stat(directory.c_str(), &status) != 0) return std::nullopt;
  uid_t maker = 0;
  while (space.valid()) {
    UniqueFd parent(ioctl(space.get(), NS_GET_PARENT));
    if (parent.valid()) ioctl(space.get(), NS_GET_OWNER_UID, &maker);
    space = std::move(parent);
  }
  return maker != 0 ? maker : status.st_uid;
}

uint32_t UserBehind(const ProcessHandle& process) {
  std::optional<uint32_t> user = UserBehind(process.key.pid);
  for (const int32_t ancestor : process.ancestors) {
    if (!user) user = UserBehind(ancestor);
  }
  return user.value_or(kUnknownUser);
}

}  // namespace profd
