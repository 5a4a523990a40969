#include "daemon/record/containers/container_lookup.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <boost/algorithm/string/replace.hpp>
#include <climits>
#include <utility>

#include "daemon/record/containers/json_strings.h"
#include "daemon/record/containers/runtime_files.h"
#include "daemon/record/process/description.h"
#include "daemon/record/process/users.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/text.h"

namespace profd {
namespace {

using Paths = std::vector<std::string>;

constexpr char kStorageSettings[] = "/etc/containers/storage.conf";

// The host's files, as far as one user could read them.
class HostFiles {
 public:
  HostFiles(int root, FileUser user) : root_(root), user_(std::move(user)) {}

  // Empty unless it is an ordinary file of a bounded size, and the user's own or root's.
  std::string Read(const std::string& path) const {
    if (IsPlainlyAbsent(root_, path)) return "";
    const Result<UniqueFd> found = ResolveInRootAs(root_, path, user_);
    struct stat status{};
    if (!found.ok() || fstat(found->get(), &status) != 0 ||
        (status.st_uid != 0 && status.st_uid != user_.uid)) {
      return "";
    }
    const size_t most = user_.uid == 0 ? kLargestRuntimeFile : left_for_user_;
    const Result<UniqueFd> file = ReopenRegularFile(found->get());
    if (!file.ok() || std::cmp_greater(status.st_size, most)) return "";
    std::string text = ReadAll(file->get(), most).value_or("");
    left_for_user_ -= std::min(left_for_user_, text.size());
    return text;
  }

  // Only for folders of root's, since nothing bounds the answer.
  Paths List(const std::string& path) const {
    const Result<UniqueFd> folder = ResolveInRoot(root_, path);
    if (!folder.ok()) return {};
    return ListDirectory(fmt::format("/proc/self/fd/{}", folder->get())).value_or({});
  }

 private:
  int root_;
  FileUser user_;
  mutable size_t left_for_user_ = kMostBytesOfAUser;
};

// Whoever may write to a cgroup can give its children any name, a real container's too. The parent
// is asked since it outlives the container, and since a runtime may hand the child to its user.
bool OnlyUserCanHaveMade(int root, const SystemRoots& roots, std::string_view cgroup,
                         uint32_t uid) {
  const std::string_view parent = cgroup.substr(0, cgroup.rfind('/'));
  bool found = false;
  // The unified hierarchy, and those of version 1 that a path may come from.
  for (const char* hierarchy : {"", "/unified", "/perf_event", "/systemd", "/cpu"}) {
    const Result<UniqueFd> folder =
        ResolveInRoot(root, fmt::format("{}/fs/cgroup{}{}", roots.sys, hierarchy, parent));
    struct stat status{};
    if (!folder.ok() || fstat(folder->get(), &status) != 0) continue;
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return false;
    if (status.st_uid != uid && status.st_uid != 0) return false;
    found |= status.st_uid == uid;
  }
  return found;
}

Container InContainerd(const HostFiles& files, std::string_view id) {
  // k3s's is also that of RKE2.
  for (const char* state : {"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd",
                            "/var/snap/microk8s/common/run/containerd"}) {
    const std::string tasks = fmt::format("{}/io.containerd.runtime.v2.task", state);
    for (const std::string& space : files.List(tasks)) {
      Container found =
          NamesInContainerdSpec(files.Read(fmt::format("{}/{}/{}/config.json", tasks, space, id)));
      if (found.named()) return found;
    }
  }
  return {};
}

Container InDocker(const HostFiles& files, const Paths& data_roots, std::string_view id) {
  for (const std::string& root : data_roots) {
    if (root.empty()) continue;
    Container found = NamesInDockerConfig(
        files.Read(fmt::format("{}/containers/{}/config.v2.json", root, id)), id);
    if (found.named()) return found;
  }
  return {};
}

// The store of Podman and CRI-O. It lists apart the containers that need not survive a crash.
Container InStorage(const HostFiles& files, const Paths& stores, std::string_view id) {
  for (const std::string& store : stores) {
    if (store.empty()) continue;
    for (const char* driver : {"overlay", "vfs", "btrfs", "zfs"}) {
      const std::string folder = fmt::format("{}/{}-containers", store, driver);
      for (const char* list : {"/volatile-containers.json", "/containers.json"}) {
        Container found = NamesInStorageList(files.Read(folder + list), id);
        if (!found.named()) continue;
        const std::string image =
            ImageInCrioSpec(files.Read(fmt::format("{}/{}/userdata/config.json", folder, id)));
        if (!found.pod_name.empty() && !image.empty()) found.image = image;
        return found;
      }
    }
  }
  return {};
}

// For a runtime that keeps its files elsewhere. The link comes just after the container's start.
Container InKubeletLogs(const HostFiles& files, std::string_view id) {
  for (const std::string& link : files.List("/var/log/containers")) {
    if (Container found = NamesInLogLink(link, id); found.named()) return found;
  }
  return {};
}

Paths DockerRootsOfHost(const HostFiles& files, const SystemRoots& roots) {
  Paths found = {JsonStringAt(files.Read("/etc/docker/daemon.json"), {"data-root"}),
                 "/var/lib/docker", "/var/snap/docker/common/var-lib-docker"};
  const auto pid = ParseInteger<int32_t>(Trim(files.Read("/run/docker.pid")));
  // The file may be left from a dockerd whose pid is now another user's.
  if (pid && OwnerOf(*pid, roots.proc) == 0U) {
    found.push_back(
        DataRootOption(ReadFile(fmt::format("{}/{}/cmdline", roots.proc, *pid)).value_or("")));
  }
  return found;
}

Container OfRoot(int root, const SystemRoots& roots, std::string_view id) {
  const HostFiles files(root, {});
  Container found = InContainerd(files, id);
  if (!found.named()) found = InDocker(files, DockerRootsOfHost(files, roots), id);
  if (!found.named()) {
    found = InStorage(files,
                      {StorageSetting(files.Read(kStorageSettings), "graphroot"),
                       "/var/lib/containers/storage", "/run/containers/storage"},
                      id);
  }
  return found.named() ? found : InKubeletLogs(files, id);
}

// A user of a directory service is not in the file.
std::string HomeOf(const HostFiles& files, const std::string& user) {
  const std::string accounts = files.Read("/etc/passwd");
  for (std::string_view line : Split(accounts, '\n')) {
    if (!line.starts_with(user + ":")) continue;
    line = line.substr(0, line.rfind(':'));
    return std::string(line.substr(line.rfind(':') + 1));
  }
  return "/home/" + user;
}

// A user can write anything into these files. So the name says whose it is, and is never a pod's.
Container OfUser(int root, const SystemRoots& roots, uint32_t uid, std::string_view id) {
  const HostFiles files(root, {uid});
  std::string user = Printable(LookUpUserName(roots, uid).value_or(""));
  if (user.empty()) user = std::to_string(uid);
  const std::string home = HomeOf(HostFiles(root, {}), user);
  Paths stores = {
      StorageSetting(files.Read(home + "/.config/containers/storage.conf"), "graphroot"),
      StorageSetting(files.Read(kStorageSettings), "rootless_storage_path"),
      home + "/.local/share/containers/storage", fmt::format("/run/user/{}/containers", uid)};
  for (std::string& store : stores) {
    if (store.size() > PATH_MAX) store.clear();
    boost::replace_all(store, "$HOME", home);
    boost::replace_all(store, "$USER", user);
    boost::replace_all(store, "$UID", std::to_string(uid));
  }
  Container found = InStorage(files, stores, id);
  if (!found.named()) {
    found = InDocker(files,
                     {JsonStringAt(files.Read(home + "/.config/docker/daemon.json"), {"data-root"}),
                      home + "/.local/share/docker"},
                     id);
  }
  if (!found.named()) return {};
  return {.name = user + "/" + found.name, .image = found.image};
}

}  // namespace

uint32_t UserOfSlice(std::string_view cgroup) {
  constexpr std::string_view kStart = "/user.slice/user-";
  if (!cgroup.starts_with(kStart)) return 0;
  cgroup.remove_prefix(kStart.size());
  return ParseInteger<uint32_t>(cgroup.substr(0, cgroup.find(".slice/"))).value_or(0);
}

Container LookUpContainer(const SystemRoots& roots, std::string_view cgroup) {
  const std::string_view id = ContainerIdIn(BaseName(cgroup));
  const uint32_t uid = UserOfSlice(cgroup);
  const Result<UniqueFd> root = OpenFile(roots.host + "/", O_PATH | O_DIRECTORY);
  if (id.empty() || !root.ok() || !OnlyUserCanHaveMade(root->get(), roots, cgroup, uid)) return {};
  Container found = uid == 0 ? OfRoot(root->get(), roots, id) : OfUser(root->get(), roots, uid, id);
  if (found.named()) found.id = id;
  return found;
}

}  // namespace profd
