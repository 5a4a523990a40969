#include "daemon/watch/recent_files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace profd {
namespace {

constexpr uint64_t kRoundsKept = 5;
// Recording needs descriptors more.
constexpr size_t kShareOfDescriptors = 32;

size_t SpareDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / kShareOfDescriptors;
}

UniqueFd OpenToRead(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

RecentFiles::RecentFiles(size_t most_open) : most_open_(std::min(most_open, SpareDescriptors())) {}

std::optional<std::string_view> RecentFiles::Read(const std::string& path) {
  if (const auto kept = open_.find(path); kept != open_.end()) {
    kept->second.round = round_;
    if (const auto text = ReadFrom(kept->second.fd)) return text;
    open_.erase(kept);  // Its cgroup or process may have been replaced.
  }
  UniqueFd fd = OpenToRead(path);
  const auto text = ReadFrom(fd);
  if (text && open_.size() < most_open_) open_[path] = {std::move(fd), round_};
  return text;
}

std::optional<std::string_view> RecentFiles::ReadOnce(const std::string& path) {
  return ReadFrom(OpenToRead(path));
}

std::optional<std::string_view> RecentFiles::ReadFrom(const UniqueFd& fd) {
  const ssize_t count = fd.valid() ? pread(fd.get(), text_.data(), text_.size(), 0) : -1;
  if (count < 0) return std::nullopt;
  return std::string_view(text_.data(), count);
}

void RecentFiles::EndRound() {
  ++round_;
  erase_if(open_, [&](const auto& entry) { return entry.second.round + kRoundsKept < round_; });
}

}  // namespace profd
