// Looks into windows and state directories.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/keep/history/disk.h"
#include "lib/base/file.h"
#include "lib/recording/window.h"
#include "support/check.h"

namespace profd::test {

inline Result<std::vector<Nanos>> TrySampleTimes(const Window& window, const Filter& filter = {}) {
  struct Collector final : SampleVisitor {
    Status OnSegment(const SegmentHeader&, const Dictionary&) override { return {}; }
    Status OnSamples(std::span<const Sample> samples) override {
      for (const Sample& sample : samples) times.push_back(sample.time);
      return {};
    }
    std::vector<Nanos> times;
  } collector;
  PROFD_TRY(ReadSamples(window, filter, collector));
  return collector.times;
}

inline std::vector<Nanos> SampleTimes(const Window& window, const Filter& filter = {}) {
  return Must(TrySampleTimes(window, filter));
}

// The content of each file below the directory, by path.
inline std::map<std::string, std::string> FilesBelow(const std::string& directory,
                                                     std::string_view suffix = "") {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    const std::string path = entry.path();
    if (entry.is_regular_file() && path.ends_with(suffix)) files[path] = Must(ReadFile(path));
  }
  return files;
}

// What the files and folders below the directory take, with each file counted once.
inline uint64_t UsedBelow(const std::string& directory) {
  std::set<ino_t> seen;
  uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    struct stat info{};
    if (lstat(entry.path().c_str(), &info) != 0 || !seen.insert(info.st_ino).second) continue;
    bytes += S_ISDIR(info.st_mode) ? info.st_blocks * S_BLKSIZE : DiskFootprint(info.st_size);
  }
  return bytes;
}

// The paths below the directory that anyone but their owner has a right to.
inline std::vector<std::string> ExposedBelow(const std::string& directory) {
  using std::filesystem::perms;
  std::vector<std::string> exposed;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if ((entry.status().permissions() & (perms::group_all | perms::others_all)) != perms::none) {
      exposed.push_back(entry.path());
    }
  }
  return exposed;
}

inline void Overwrite(const std::string& path, size_t offset, std::string_view bytes) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(offset)) << bytes;
}

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace profd::test
