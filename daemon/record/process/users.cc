#include "daemon/record/process/users.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/unique_fd.h"

namespace profd {
namespace {

// As useradd hands them out.
constexpr uint32_t kFirstSubordinateId = 100000;
constexpr uint32_t kSubordinateIds = 65536;

template <typename UserOf>
uint32_t OfNearestLiving(const ProcessHandle& process, UserOf user_of) {
  std::optional<uint32_t> user = user_of(process.key.pid);
  for (const int32_t ancestor : process.ancestors) {
    if (!user) user = user_of(ancestor);
  }
  return user.value_or(kUnknownUser);
}

}  // namespace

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
  return OfNearestLiving(process, [](int32_t pid) { return UserBehind(pid); });
}

std::optional<uint32_t> OwnerOf(int32_t pid, const std::string& proc) {
  struct stat status{};
  if (stat((proc + "/" + std::to_string(pid)).c_str(), &status) != 0) return std::nullopt;
  return status.st_uid;
}

std::optional<uint32_t> AccountOf(int32_t pid, const std::string& proc) {
  const std::optional<uint32_t> uid = OwnerOf(pid, proc);
  if (!uid || *uid < kFirstSubordinateId) return uid;
  const bool maps_every_id = ReadFile(proc + "/" + std::to_string(pid) + "/uid_map")
                                 .value_or("")
                                 .ends_with(" 4294967295\n");
  return maps_every_id ? *uid : *uid - (*uid - kFirstSubordinateId) % kSubordinateIds;
}

uint32_t AccountOf(const ProcessHandle& process) {
  return OfNearestLiving(process, [](int32_t pid) { return AccountOf(pid); });
}

}  // namespace profd
