#include "daemon/keep/symbols/debug_files.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <array>

#include <sys/stat.h>
#include "daemon/base/host_path.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// The process's root, or once it is gone the nearest ancestor's.
Result<UniqueFd> OpenLikelyRoot(const ProcessHandle& process) {
  Result<UniqueFd> root = OpenProcessRoot(process.tid);
  if (!root.ok()) root = OpenProcessRoot(process.key.pid);
  for (const int32_t ancestor : process.ancestors) {
    if (!root.ok()) root = OpenProcessRoot(ancestor);
  }
  return root;
}

// The binary chooses the name, and shares a worker with what is found. That must be no secret.
bool BeginsLikeElf(int fd) {
  std::array<char, SELFMAG> magic{};
  return pread(fd, magic.data(), magic.size(), 0) == SELFMAG &&
         std::string_view(magic.data(), magic.size()) == ELFMAG;
}

// Anyone else could put names of their own on the owner's binary, by running it beside such a file.
bool BelongsToRootOr(uint32_t uid, int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == uid);
}

}  // namespace

std::vector<std::string> DebugFilePaths(std::string_view binary_path, const Identity& identity,
                                        std::string_view debug_link) {
  std::vector<std::string> paths;
  if (identity.origin == IdOrigin::kBuildIdNote && identity.build_id.size() > 1) {
    const std::string hex = ToHex(identity.build_id);
    paths.push_back(
        fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", hex.substr(0, 2), hex.substr(2)));
  }
  if (!debug_link.empty() && debug_link.find('/') == std::string_view::npos) {
    const std::string_view folder = binary_path.substr(0, binary_path.rfind('/'));
    paths.push_back(fmt::format("{}/{}", folder, debug_link));
    paths.push_back(fmt::format("{}/.debug/{}", folder, debug_link));
    paths.push_back(fmt::format("/usr/lib/debug{}/{}", folder, debug_link));
  }
  return paths;
}

std::vector<UniqueFd> OpenDebugFiles(const std::vector<std::string>& paths,
                                     const ProcessHandle& process, const FileUser& owner) {
  std::vector<UniqueFd> files;
  const auto search = [&](const Result<UniqueFd>& root, std::string_view below,
                          const FileUser& user) {
    if (!root.ok()) return;
    for (const std::string& path : paths) {
      if (!path.starts_with(below) || IsPlainlyAbsent(root->get(), path)) continue;
      const Result<UniqueFd> found = ResolveInRootAs(root->get(), path, user);
      if (!found.ok() || !BelongsToRootOr(owner.uid, found->get())) continue;
      Result<UniqueFd> file = ReopenRegularFile(found->get());
      if (file.ok() && BeginsLikeElf(file->get())) files.push_back(*std::move(file));
    }
  };
  search(OpenLikelyRoot(process), "/", owner);
  search(OpenFile(HostPath("/"), O_PATH | O_DIRECTORY), "/usr/lib/debug/", {});
  return files;
}

}  // namespace profd
