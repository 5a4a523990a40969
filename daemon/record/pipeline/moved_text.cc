#include "daemon/record/pipeline/moved_text.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "daemon/record/process/file_names.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kMostRanges = 16;
constexpr uint64_t kMostCompared = kGiB;
constexpr size_t kPage = 4 * kKiB;
constexpr size_t kChunk = 64 * kKiB;

bool IsCandidate(const ScannedMapping& mapping) {
  return KindOfPath(mapping.path) == BinaryKind::kAnonymous &&
         IsWholeHugePages(mapping.start, mapping.end);
}

bool IsFile(const ScannedMapping& mapping) { return KindOfPath(mapping.path) == BinaryKind::kFile; }

// Whether `second` goes on where `first` ends, in memory and in one file.
bool Continues(const ScannedMapping& first, const ScannedMapping& second) {
  return first.end == second.start && first.inode == second.inode && first.path == second.path &&
         IsFile(first) && first.start - first.file_offset == second.start - second.file_offset;
}

class Comparison {
 public:
  Comparison(int32_t tid, const SystemRoots& roots)
      : directory_(fmt::format("{}/{}", roots.proc, tid)),
        memory_(OpenFile(directory_ + "/mem", O_RDONLY)) {}

  // The start of `range` that is a copy of the file that `neighbour` maps, if any is. The last huge
  // page may reach past the code.
  std::optional<ScannedMapping> AsPartOf(const ScannedMapping& range,
                                         const ScannedMapping& neighbour) {
    ScannedMapping text = neighbour;
    text.start = text.end = range.start;
    text.file_offset = neighbour.file_offset + (range.start - neighbour.start);
    const Result<UniqueFd> file = Open(neighbour);
    if (!file.ok() || !memory_.ok()) return std::nullopt;
    bool has_code = false;
    while (text.end < range.end && compared_ < kMostCompared) {
      const std::string_view same =
          SamePages(file->get(), text.file_offset + (text.end - text.start), text.end);
      has_code = has_code || same.find_first_not_of('\0') != std::string_view::npos;
      text.end += same.size();
      if (same.size() < kChunk) break;
    }
    return has_code ? std::optional(text) : std::nullopt;
  }

 private:
  Result<UniqueFd> Open(const ScannedMapping& mapping) const {
    PROFD_ASSIGN(const UniqueFd path, OpenFile(fmt::format("{}/map_files/{:x}-{:x}", directory_,
                                                           mapping.start, mapping.end),
                                               O_PATH));
    struct stat status{};
    if (fstat(path.get(), &status) != 0 || status.st_ino != mapping.inode) {
      return Error{Code::kNotFound, "another file is mapped there by now"};
    }
    return ReopenRegularFile(path.get());
  }

  // Of the next chunk, the pages before the first that differs.
  std::string_view SamePages(int file, uint64_t offset, uint64_t address) {
    const ssize_t from_file = pread(file, in_file_.data(), kChunk, static_cast<off_t>(offset));
    if (from_file <= 0) return {};
    std::ranges::fill(std::span(in_file_).subspan(from_file), '\0');  // As a mapping would show it.
    const ssize_t got =
        pread(memory_->get(), in_memory_.data(), kChunk, static_cast<off_t>(address));
    compared_ += kChunk;
    const std::string_view memory(in_memory_.data(), std::max<ssize_t>(got, 0));
    size_t same = 0;
    while (std::cmp_less(same, from_file) &&
           memory.substr(same, kPage) == std::string_view(in_file_).substr(same, kPage)) {
      same += kPage;
    }
    return memory.substr(0, same);
  }

  const std::string directory_;
  const Result<UniqueFd> memory_;
  std::string in_file_ = std::string(kChunk, '\0');
  std::string in_memory_ = std::string(kChunk, '\0');
  uint64_t compared_ = 0;
};

// The file's nearest mappings before and after a range each tell which part of it belongs there.
std::optional<ScannedMapping> FindText(const ScannedMapping& range,
                                       const std::vector<ScannedMapping>& read_only,
                                       Comparison& comparison) {
  const auto place = std::ranges::find(read_only, range);
  if (place == read_only.end()) return std::nullopt;
  const auto before = std::find_if(std::reverse_iterator(place), read_only.rend(), IsFile);
  const auto after = std::find_if(place, read_only.end(), IsFile);
  std::optional<ScannedMapping> text;
  if (before != read_only.rend()) text = comparison.AsPartOf(range, *before);
  if (!text && after != read_only.end()) text = comparison.AsPartOf(range, *after);
  return text;
}

}  // namespace

bool MayHaveMovedText(const ScannedProcess& scan) {
  return std::ranges::any_of(scan.mappings, IsCandidate);
}

void RestoreMovedText(const SystemRoots& roots, ScannedProcess& scan) {
  const auto thread = std::ranges::find(scan.threads, false, &ScannedThread::exiting);
  if (thread == scan.threads.end()) return;
  const std::vector<ScannedMapping> read_only = ReadOnlyMappings(roots, thread->tid);
  Comparison comparison(thread->tid, roots);
  std::vector<ScannedMapping> restored;
  // Joined with what is left of the file's mapping, which is the only way to a deleted file.
  const auto append = [&](ScannedMapping mapping) {
    if (restored.empty() || !Continues(restored.back(), mapping)) {
      restored.push_back(std::move(mapping));
    } else {
      restored.back().end = mapping.end;
    }
  };
  size_t tried = 0;
  for (ScannedMapping& mapping : scan.mappings) {
    if (IsCandidate(mapping) && ++tried <= kMostRanges) {
      if (const std::optional<ScannedMapping> text = FindText(mapping, read_only, comparison)) {
        mapping.start = text->end;
        append(*text);
      }
    }
    if (mapping.start < mapping.end) append(std::move(mapping));
  }
  scan.mappings = std::move(restored);
}

}  // namespace profd
