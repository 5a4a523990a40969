#include "client/build_id_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <set>
#include <thread>
#include <vector>

#include "client/elf_outline.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/text.h"
#include "lib/output/perf_cache_file.h"

namespace profd::client {
namespace {

constexpr size_t kPerfBuildIdDigits = 40;
constexpr uint64_t kLargestCachedFile = kGiB;
constexpr uint64_t kLargestStrippedCopy = 16 * kMiB;
constexpr Nanos kLocalCopyPatience = 5 * kSecond;
// In an entry, a symbolic link whose text is the digest of the entry's file.
constexpr std::string_view kDigestLink = "profd-digest";

// The last "dir" under "[buildid]".
void ReadBuildIdDir(const std::string& config_file, std::string& directory) {
  const std::string config = ReadFile(config_file).value_or("");
  std::string_view section;
  for (std::string_view line : Split(config, '\n')) {
    line = Trim(line.substr(0, line.find_first_of("#;")));
    if (line.starts_with('[')) section = line;
    const size_t equals = line.find('=');
    if (section != "[buildid]" || equals == std::string_view::npos) continue;
    if (Trim(line.substr(0, equals)) != "dir") continue;
    directory = Trim(line.substr(equals + 1));
    std::erase(directory, '"');
  }
}

// The folder that perf would use, unless the path could lead out of the cache or into its index.
std::string CacheFolderName(const v1::Binary& binary) {
  if (binary.kind() == v1::BINARY_KIND_KERNEL) return "[kernel.kallsyms]";
  if (binary.kind() == v1::BINARY_KIND_VDSO) return "[vdso]";
  constexpr size_t kLongestPath = 1024;
  const std::string& path = binary.path();
  const bool plain =
      path.size() > 1 && path.size() < kLongestPath && path[0] == '/' &&
      path.find("/..") == std::string::npos && !path.starts_with("/.") && !path.starts_with("//") &&
      path.find("/./") == std::string::npos &&
      std::ranges::all_of(
          Split(path, '/'), [](std::string_view part) { return part.size() <= NAME_MAX; });
  return plain && Printable(path) == path ? path.substr(1) : "[other]";
}

class CacheFileSink final : public Sink {
 public:
  // The file is created by the first write, so a refused download leaves no trace.
  explicit CacheFileSink(std::function<Result<UniqueFd>()> create) : create_(std::move(create)) {}

  Status Write(std::string_view bytes) override {
    size_ += bytes.size();
    if (size_ > kLargestCachedFile) return Error{Code::kResourceExhausted, "the file is too large"};
    if (!file_.valid()) {
      PROFD_ASSIGN(file_, create_());
    }
    return WriteAll(file_.get(), bytes);
  }

  uint64_t size() const { return size_; }

 private:
  std::function<Result<UniqueFd>()> create_;
  UniqueFd file_;
  uint64_t size_ = 0;
};

// One build ID's place in the cache: .build-id/xx/rest links to a folder PATH/ID, which holds
// `elf` (the file itself), `debug` (its symbols), `vdso` or `kallsyms`.
class CacheEntry {
 public:
  CacheEntry(const std::string& cache, const v1::Binary& binary, std::string id)
      : binary_(&binary),
        id_(std::move(id)),
        link_(fmt::format("{}/.build-id/{}/{}", cache, id_.substr(0, 2), id_.substr(2))),
        relative_(fmt::format("{}/{}", CacheFolderName(binary), id_)),
        folder_(fmt::format("{}/{}", cache, relative_)),
        partial_(fmt::format("{}/.partial-{}", cache, gettid())) {
    struct stat status{};
    if (stat(link_.c_str(), &status) != 0) return;
    old_style_ = S_ISREG(status.st_mode);
    // perf looks for kallsyms by its folder's name.
    if (binary.kind() != v1::BINARY_KIND_KERNEL) folder_ = link_;
  }

  const v1::Binary& binary() const { return *binary_; }
  bool IsFile() const { return binary_->kind() == v1::BINARY_KIND_FILE; }
  bool IsEmpty() const { return !old_style_ && !Holds("elf") && !Holds(SymbolsName()); }

  // Of the file that the entry is for; "unknown" if that cannot be told, and empty if it is free.
  std::string HeldDigest() const {
    if (std::string noted = NotedDigest(); !noted.empty()) return noted;
    if (IsEmpty() || HasUncheckedSymbols()) return "";
    const Result<UniqueFd> file =
        OpenFile(old_style_ ? link_ : PathOf("elf"), O_RDONLY | O_NONBLOCK);
    const std::string digest = file.ok() ? DigestOf(file->get()) : "";
    NoteDigest(digest);
    return digest.empty() ? "unknown" : digest;
  }

  bool IsAnothers() const {
    if (!IsFile() || binary_->digest().empty()) return false;
    const std::string noted = NotedDigest();
    return !noted.empty() && noted != binary_->digest() && !binary_->derived_build_id();
  }

  bool LacksSymbols() const {
    if (old_style_ || IsAnothers()) return false;
    if (HasUncheckedSymbols()) return true;
    if (!IsFile()) return !Holds(SymbolsName());
    if (binary_->only_exported_symbols() && !IsEmpty()) return false;
    if (Holds("debug")) return Outline("debug").Has(kPartialSection);
    return !Outline("elf").Has(".symtab");
  }

  // perf prefers `debug` to any other file and never replaces it. So the daemon's symbols must not
  // hide a local file's line numbers, nor a debug package that is installed later.
  void CopyLocalFiles() const {
    if (binary_->derived_build_id()) return;
    const std::string& hex = binary_->build_id();
    const std::string& path = binary_->raw_path().empty() ? binary_->path() : binary_->raw_path();
    const UniqueFd file = OpenWithBuildId(path);
    if (!binary_->digest().empty() && DigestOf(file.get()) != binary_->digest()) return;
    if (CopyIfUseful(file, "elf") && Outline("elf").Has(".symtab")) return;
    CopyIfUseful(OpenWithBuildId(fmt::format("/usr/lib/debug/.build-id/{}/{}.debug",
                                             hex.substr(0, 2), hex.substr(2))),
                 "debug");
  }

  // Returns whether the cache gained anything.
  Result<bool> Download(const v1::DownloadSymbolsRequest& request,
                        const SymbolFetcher& fetch) const {
    CacheFileSink sink([this] { return CreatePartial(); });
    Status status = fetch(request, sink);
    struct stat held{};
    if (!HasUncheckedSymbols()) stat(PathOf(SymbolsName()).c_str(), &held);
    const bool richer =
        status.ok() && sink.size() > static_cast<uint64_t>(held.st_size) && !PerfHasAsMuch();
    if (richer) status = Commit(SymbolsName());
    unlink(partial_.c_str());
    if (!status.ok() && status.error().code != Code::kNotFound) return status.error();
    return richer && status.ok();
  }

 private:
  std::string_view SymbolsName() const {
    if (IsFile()) return "debug";
    return binary_->kind() == v1::BINARY_KIND_VDSO ? "vdso" : "kallsyms";
  }
  std::string PathOf(std::string_view name) const { return fmt::format("{}/{}", folder_, name); }
  bool Holds(std::string_view name) const { return access(PathOf(name).c_str(), F_OK) == 0; }

  std::string NotedDigest() const {
    std::array<char, 128> text{};
    const ssize_t size = readlink(PathOf(kDigestLink).c_str(), text.data(), text.size());
    return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
  }

  // A failure only means that the file is checked again.
  void NoteDigest(const std::string& digest) const {
    if (!FromHex(digest).value_or("").empty()) {
      std::ignore = symlink(digest.c_str(), PathOf(kDigestLink).c_str());
    }
  }

  // Symbols alone, from a recording that could not tell files with one build ID apart.
  bool HasUncheckedSymbols() const {
    return IsFile() && !binary_->digest().empty() && Holds("debug") && !Holds("elf") &&
           NotedDigest().empty() && !Outline("debug").Has(".debug_line");
  }

  // Whether the download has only what perf reads from the stripped file in the cache.
  bool PerfHasAsMuch() const {
    return Holds("elf") && !Outline("elf").Has(".gnu_debugdata") &&
           OutlineAt(partial_).Has(kPartialSection);
  }

  ElfOutline Outline(std::string_view name) const { return OutlineAt(PathOf(name)); }

  static ElfOutline OutlineAt(const std::string& path) {
    const Result<UniqueFd> file = OpenFile(path, O_RDONLY | O_NONBLOCK);
    return file.ok() ? ReadElfOutline(file->get()).value_or(ElfOutline()) : ElfOutline();
  }

  Result<UniqueFd> CreatePartial() const {
    unlink(partial_.c_str());
    return OpenFile(partial_, O_WRONLY | O_CREAT | O_EXCL, 0600);
  }

  Status Commit(std::string_view name) const {
    PROFD_TRY(MakeDirectories(folder_));
    if (rename(partial_.c_str(), PathOf(name).c_str()) != 0) {
      return SystemError("cannot create " + Printable(PathOf(name)));
    }
    if (IsFile()) NoteDigest(binary_->digest());
    if (access(link_.c_str(), F_OK) == 0) return {};
    PROFD_TRY(MakeDirectories(link_.substr(0, link_.rfind('/'))));
    unlink(link_.c_str());  // It may dangle.
    if (symlink(("../../" + relative_).c_str(), link_.c_str()) != 0 && errno != EEXIST) {
      return SystemError("cannot create " + link_);
    }
    return {};
  }

  // Not valid unless it is an ordinary file with the binary's build ID.
  UniqueFd OpenWithBuildId(const std::string& path) const {
    const Result<UniqueFd> found = OpenFile(path, O_PATH);
    if (!found.ok()) return {};
    Result<UniqueFd> file = ReopenRegularFile(found->get());
    if (!file.ok()) return {};
    const std::optional<ElfOutline> outline = ReadElfOutline(file->get());
    return outline && outline->build_id == binary_->build_id() ? *std::move(file) : UniqueFd();
  }

  bool CopyIfUseful(const UniqueFd& source, std::string_view name) const {
    struct stat status{};
    const std::optional<ElfOutline> outline = ReadElfOutline(source.get());
    if (!outline || fstat(source.get(), &status) != 0) return false;
    const auto size = static_cast<uint64_t>(status.st_size);
    const bool useful = outline->Has(".symtab")
                            ? outline->Has(".debug_line") && size <= kLargestCachedFile
                            : name == "elf" && size <= kLargestStrippedCopy;
    if (!useful) return false;
    const Result<UniqueFd> copy = CreatePartial();
    if (!copy.ok()) return false;
    const bool whole =
        sendfile(copy->get(), source.get(), nullptr, status.st_size) == status.st_size;
    return whole && Commit(name).ok();
  }

  const v1::Binary* binary_;
  std::string id_;
  std::string link_;
  std::string relative_;
  std::string folder_;
  std::string partial_;
  bool old_style_ = false;  // The link is the file itself.
};

// In a child that can be left behind, since a binary's path may lie on a stalled mount.
void CopyLocalFilesOf(const std::vector<CacheEntry>& entries) {
  const auto wanted = [](const CacheEntry& entry) { return entry.IsFile() && entry.IsEmpty(); };
  if (std::ranges::none_of(entries, wanted)) return;
  const pid_t child = fork();
  if (child < 0) return;
  if (child == 0) {
    closefrom(0);
    for (const CacheEntry& entry : entries) {
      if (wanted(entry)) entry.CopyLocalFiles();
    }
    _exit(0);
  }
  for (const Nanos deadline = MonotonicNow() + kLocalCopyPatience; MonotonicNow() < deadline;) {
    if (waitpid(child, nullptr, WNOHANG) != 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kill(child, SIGKILL);
}

// Empty unless it is fit for a path, since it comes from another host.
std::string CacheIdOf(const v1::Binary& binary) {
  if (binary.build_id().size() < 4 || !FromHex(binary.build_id())) return "";
  return binary.build_id().substr(0, kPerfBuildIdDigits);
}

std::vector<CacheEntry> EntriesToFill(const std::string& cache,
                                      const v1::SnapshotSummary& summary) {
  std::vector<CacheEntry> entries;
  std::set<std::string> seen;
  for (const v1::Binary& binary : summary.binaries()) {
    if (binary.kind() != v1::BINARY_KIND_FILE && binary.kind() != v1::BINARY_KIND_VDSO &&
        binary.kind() != v1::BINARY_KIND_KERNEL) {
      continue;
    }
    const std::string id = CacheIdOf(binary);
    if (id.empty() || !seen.insert(id).second) continue;
    if (CacheEntry entry(cache, binary, id); entry.LacksSymbols())
      entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace

std::string BuildIdCacheDirectory() {
  const char* home = std::getenv("HOME");
  const bool has_home = home != nullptr && home[0] != '\0';
  std::string directory = has_home ? std::string(home) + "/.debug" : "";
  if (const char* only = std::getenv("PERF_CONFIG")) {
    ReadBuildIdDir(only, directory);
  } else {
    ReadBuildIdDir("/etc/perfconfig", directory);
    if (has_home) ReadBuildIdDir(std::string(home) + "/.perfconfig", directory);
  }
  return directory == "/dev/null" ? "" : directory;
}

std::vector<std::string> BuildIdClaims::Claim(const std::string& directory,
                                              const v1::SnapshotSummary& summary) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> refused;
  for (const v1::Binary& binary : summary.binaries()) {
    const std::string id = CacheIdOf(binary);
    if (binary.kind() != v1::BINARY_KIND_FILE || binary.derived_build_id() ||
        binary.digest().empty() || id.empty()) {
      continue;
    }
    std::string& holder = digests_[id];
    if (holder.empty()) holder = CacheEntry(directory, binary, id).HeldDigest();
    if (holder.empty()) holder = binary.digest();
    if (holder != binary.digest()) refused.push_back(binary.symbols_key());
  }
  return refused;
}

Result<size_t> FillBuildIdCache(const std::string& directory, const v1::SnapshotSummary& summary,
                                const std::string& capture_id, const SymbolFetcher& fetch) {
  const std::vector<CacheEntry> entries = EntriesToFill(directory, summary);
  if (entries.empty()) return size_t{0};
  PROFD_TRY(MakeDirectories(directory));
  std::vector<bool> was_empty;
  for (const CacheEntry& entry : entries) was_empty.push_back(entry.IsEmpty());
  CopyLocalFilesOf(entries);

  size_t added = 0;
  std::optional<Error> failure;
  for (size_t i = 0; i < entries.size(); ++i) {
    const CacheEntry& entry = entries[i];
    if (!entry.LacksSymbols()) {
      ++added;
      continue;
    }
    v1::DownloadSymbolsRequest request;
    request.set_build_id(entry.binary().build_id());
    request.set_symbols_key(entry.binary().symbols_key());
    request.set_kind(entry.binary().kind());
    request.set_boot_id(summary.coverage().boot_id());
    request.set_capture_id(capture_id);
    const Result<bool> gained = entry.Download(request, fetch);
    if (gained.value_or(false) || (was_empty[i] && !entry.IsEmpty())) ++added;
    if (gained.ok()) continue;
    failure = gained.error();
    // An odd path or a late table spoils one entry; a lost daemon, all of them.
    if (failure->system_errno == 0 && failure->code != Code::kFailedPrecondition) break;
  }
  if (failure) return *failure;
  return added;
}

}  // namespace profd::client
