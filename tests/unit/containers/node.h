// A host's files, laid out as container runtimes leave them.
#pragma once

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "daemon/record/containers/container_lookup.h"
#include "support/paths.h"

namespace profd::test {

inline const std::string kId = "3f4e5d6c7b8a" + std::string(52, '1');
inline const std::string kOtherId(64, 'e');
inline constexpr char kSecret[] = "hunter2";

inline std::string DockerConfig(const std::string& name, const std::string& id = kId) {
  return fmt::format(
      R"({{"State":{{"Running":true,"Pid":7}},"ID":"{}","Args":["--token={}"],"Config":{{"Env":)"
      R"(["PASSWORD={}"],"Image":"nginx:1.27","Labels":{{"Name":"x"}}}},"Image":"sha256:ab",)"
      R"("Name":"/{}"}})",
      id, kSecret, kSecret, name);
}

inline std::string StorageList(const std::string& name,
                               const std::string& image = "localhost/a:1") {
  return fmt::format(
      R"([{{"id":"{}","names":["other"],"metadata":"{{\"image-name\":\"other\"}}"}},)"
      R"({{"id":"{}","names":["{}","second"],"image":"ab","flags":{{"Volatile":true}},)"
      R"("metadata":"{{\"image-name\":\"{}\",\"name\":\"before-a-rename\"}}"}}])",
      kOtherId, kId, name, image);
}

class Node {
 public:
  SystemRoots roots() const { return {.proc = dir / "proc", .host = dir.path()}; }

  // Makes the cgroups above it, as the container's own may be gone when it is looked up.
  std::string Cgroup(const std::string& path, uint32_t owner_of_parent = 0,
                     const std::string& hierarchy = "") const {
    const std::string parent = dir / "sys/fs/cgroup" + hierarchy + path.substr(0, path.rfind('/'));
    std::filesystem::create_directories(parent);
    if (chown(parent.c_str(), owner_of_parent, 0) != 0 || chmod(parent.c_str(), 0755) != 0) {
      throw std::runtime_error("cannot hand over " + parent);
    }
    return path;
  }

  std::string AddToDocker(const std::string& name,
                          const std::string& root = "var/lib/docker") const {
    return dir.Write(fmt::format("{}/containers/{}/config.v2.json", root, kId), DockerConfig(name));
  }

  // "NAME IMAGE POD"
  std::string Names(const std::string& cgroup) const {
    const Container found = LookUpContainer(roots(), cgroup);
    return found == Container() ? "" : found.name + " " + found.image + " " + found.Pod();
  }

  TempDir dir;
};

}  // namespace profd::test
