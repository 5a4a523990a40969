#include "daemon/record/process/description.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "daemon/record/process/file_names.h"
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/proc_status.h"
#include "daemon/record/process/script_name.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// Twice the longest word that the kernel allows, which a class path may reach.
constexpr size_t kMostArgumentBytes = size_t{256} << 10;
constexpr size_t kLongestUserName = 64;

bool MaySetUid(std::string_view status) {
  const auto permitted = ParseInteger<uint64_t>(Trim(StatusField(status, "CapPrm")), 16);
  return !permitted || (*permitted >> CAP_SETUID & 1) != 0;
}

std::string ReadArguments(const std::string& task) {
  const Result<UniqueFd> file = OpenFile(task + "/cmdline", O_RDONLY);
  if (!file.ok()) return "";
  // In one call, so that all of it is from one program.
  const auto bytes = std::make_unique_for_overwrite<char[]>(kMostArgumentBytes);
  const ssize_t got = read(file->get(), bytes.get(), kMostArgumentBytes);
  return {bytes.get(), static_cast<size_t>(std::max<ssize_t>(got, 0))};
}

bool ArgumentsAreInSwap(const std::string& task) {
  constexpr int kSwappedBit = 62;
  const std::optional<TaskStat> stat = ParseTaskStat(ReadFile(task + "/stat").value_or(""));
  const Result<UniqueFd> pages = OpenFile(task + "/pagemap", O_RDONLY);
  if (!stat || !pages.ok()) return false;
  const uint64_t start = stat->start_of_arguments;
  const uint64_t end = stat->end_of_arguments;
  const uint64_t page = getpagesize();
  std::vector<uint64_t> entries(
      (start % page + std::min(end - start, kMostArgumentBytes) + page - 1) / page);
  const auto offset = static_cast<off_t>(start / page * sizeof(uint64_t));
  return pread(pages->get(), entries.data(), entries.size() * sizeof(uint64_t), offset) > 0 &&
         std::ranges::any_of(entries, [](uint64_t entry) { return entry >> kSwappedBit & 1; });
}

std::optional<std::string> ReadScript(const std::string& task, const DescriptionRequest& request) {
  const std::string& name = request.name;
  std::array<char, PATH_MAX> path{};
  const ssize_t length = readlink((task + "/exe").c_str(), path.data(), path.size());
  if (length < 0) return "";  // A kernel thread, or one on its way out.
  const std::string_view binary =
      WithoutDeletedMark(BaseName({path.data(), static_cast<size_t>(length)}));
  if (!MayRunScript({binary, name})) return "";
  if (!request.has_run && ArgumentsAreInSwap(task)) return std::nullopt;
  const std::string arguments = ReadArguments(task);
  if (arguments.empty()) return std::nullopt;  // Its exec is not complete.
  return ScriptOf({binary, name, arguments});
}

}  // namespace

Description Describe(const SystemRoots& roots, const DescriptionRequest& request) {
  Description description{.key = request.key, .began = MonotonicNow()};
  const std::string task = fmt::format("{}/{}/task/{}", roots.proc, request.key.pid, request.tid);
  const std::string status = ReadFile(task + "/status").value_or("");
  // The real, effective and saved IDs.
  if (const std::vector<uint32_t> ids = StatusNumbers(status, "Uid"); ids.size() >= 3) {
    description.uid = ids[1];
    description.uid_is_fixed =
        ids[1] != 0 && ids[0] == ids[1] && ids[2] == ids[1] && !MaySetUid(status);
    description.cgroup = ParseCgroupPath(ReadFile(task + "/cgroup").value_or(""));
    if (request.wants_script) description.script = ReadScript(task, request);
  }
  description.ended = MonotonicNow();
  return description;
}

std::optional<std::string> LookUpUserName(const SystemRoots& roots, uint32_t uid) {
  std::array<char, 16384> strings{};
  passwd entry{};
  passwd* found = nullptr;
  const std::string hosts_file = roots.host + "/etc/passwd";
  if (std::error_code error; std::filesystem::equivalent(hosts_file, "/etc/passwd", error)) {
    if (getpwuid_r(uid, &entry, strings.data(), strings.size(), &found) != 0) return std::nullopt;
  } else if (FILE* file = fopen(hosts_file.c_str(), "re")) {
    // In a container, the C library would give the names of the image.
    while (fgetpwent_r(file, &entry, strings.data(), strings.size(), &found) == 0 &&
           entry.pw_uid != uid) {
    }
    fclose(file);
  }
  const std::string_view name = found != nullptr && entry.pw_uid == uid ? entry.pw_name : "";
  return std::string(name.size() <= kLongestUserName ? name : "");
}

}  // namespace profd
