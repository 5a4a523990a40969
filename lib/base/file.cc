#include "lib/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "lib/base/text.h"

namespace profd {

Result<UniqueFd> OpenFile(const std::string& path, int flags, unsigned mode) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return SystemError("cannot open " + path);
  return fd;
}

Result<UniqueFd> NewMemfd(const char* name) {
  UniqueFd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid()) return SystemError("cannot create a memfd");
  return fd;
}

Result<std::string> ReadAll(int fd, size_t limit) {
  std::string text;
  std::array<char, 16384> chunk;
  while (true) {
    const ssize_t count = read(fd, chunk.data(), chunk.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("cannot read");
    if (count == 0) return text;
    text.append(chunk.data(), count);
    if (text.size() > limit) {
      return Error{Code::kResourceExhausted,
                   "larger than the limit of " + std::to_string(limit) + " bytes"};
    }
  }
}

Result<std::string> ReadFile(const std::string& path, size_t limit) {
  PROFD_ASSIGN(const UniqueFd fd, OpenFile(path, O_RDONLY));
  auto text = ReadAll(fd.get(), limit);
  if (!text.ok()) return text.error().Within(path);
  return text;
}

std::optional<uint32_t> ReadNumber(const std::string& path) {
  return ParseInteger<uint32_t>(Trim(ReadFile(path).value_or("")));
}

Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("cannot write");
    bytes.remove_prefix(count);
  }
  return {};
}

Result<std::vector<std::string>> ListDirectory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return SystemError("cannot list " + path);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return SystemError("cannot list " + path);
  return names;
}

Status MakeDirectories(const std::string& path, unsigned mode) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string prefix = path.substr(0, end);
    if (mkdir(prefix.c_str(), mode) != 0 && errno != EEXIST) {
      return SystemError("cannot create " + prefix);
    }
  }
  return {};
}

}  // namespace profd
