#include "daemon/keep/symbols/line_finder.h"

#include <sys/stat.h>

#include "daemon/keep/symbols/debug_files.h"
#include "daemon/record/binaries/mapped_file.h"
#include "daemon/record/process/users.h"
#include "lib/base/text.h"
#include "lib/symbols/table_key.h"
#include "worker/names/job_protocol.h"
#include "worker/names/line_job.h"

namespace profd {
namespace {

constexpr uint64_t kLargestTable = 16 * kMiB;
constexpr uint64_t kMostBytes = 32 * kMiB;  // Of all the tables of one query.

}  // namespace

struct LineFinder::Answers {
  std::atomic<Nanos> deadline = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<FoundTable> tables;
  size_t left = 0;
  uint64_t bytes = 0;

  void Set(size_t index, FoundTable found) {
    const std::lock_guard lock(mutex);
    const uint64_t size = found.table ? found.table->bytes() : 0;
    if (size <= kLargestTable && bytes + size <= kMostBytes) {
      bytes += size;
      tables[index] = std::move(found);
    }
    --left;
    changed.notify_all();
  }
};

// Of one binary. It moves from one task to the next.
struct LineFinder::Search {
  std::shared_ptr<Answers> answers;
  size_t index = 0;
  FileUse use;
  LineJob job;
  FileUser owner;
  std::vector<UniqueFd> files;
  bool wants_download = false;
};

std::vector<FoundTable> LineFinder::Find(std::span<const LineRequest> requests, Nanos deadline,
                                         const std::function<bool()>& cancelled) {
  const auto answers = std::make_shared<Answers>();
  answers->deadline = deadline;
  answers->tables.assign(requests.size(), {.late = true});
  answers->left = requests.size();
  for (size_t i = 0; i < requests.size(); ++i) {
    const auto& [binary, process, parent_pid, placement, offsets] = requests[i];
    const FileUse use{std::make_shared<FileName>(binary.file),
                      {process, process.pid, {parent_pid}},
                      placement.start,
                      placement.end,
                      MonotonicNow()};
    Start(std::make_shared<Search>(
              Search{answers, i, use, {binary.identity, {}, offsets}, {binary.identity.owner}}),
          false);
  }
  std::unique_lock lock(answers->mutex);
  while (answers->left > 0 && MonotonicNow() < deadline && !(cancelled && cancelled())) {
    answers->changed.wait_for(lock, std::chrono::milliseconds(100));
  }
  answers->deadline = 0;
  return answers->tables;
}

// Downloads have a lane of their own, so that a slow server holds up no local file.
void LineFinder::Start(const std::shared_ptr<Search>& search, bool remote) {
  const auto task = [this, search, remote] {
    if (!remote && MonotonicNow() > search->answers->deadline) return;
    const Result<TablePtr> table = Continue(*search, remote);
    // Closing may block, and thousands of files must not wait in a queue.
    search->files.clear();
    if (!remote && search->wants_download) return Start(search, true);
    if (!table.ok()) tasks_.NoteFailure(search->use.name->path, table.error());
    search->answers->Set(search->index, {.table = table.value_or(nullptr), .late = !table.ok()});
  };
  const FileName& name = *search->use.name;
  const Lane lane = remote ? kDownloadLane : DeviceLane(name.major, name.minor, false);
  if (!tasks_.Submit(AskedLane(lane), LinesKey(search->job.identity), task,
                     AccountOf(search->use.process))) {
    search->answers->Set(search->index, {.late = true});
  }
}

// Each run of the job tells what else it needs. Null if there are no lines to be had.
Result<TablePtr> LineFinder::Continue(Search& search, bool remote) {
  const Identity& identity = search.job.identity;
  const std::string& path = search.use.name->path;
  search.job.supplement_sought = false;
  OpenBinary(search);
  PROFD_ASSIGN(Extracted result, RunJob(search));
  WantedFiles wanted = WantedFiles::Decode(result.note);
  if (!result.table && wanted.supplement_id.empty()) {
    const size_t files = search.files.size();
    PROFD_TRY(AddFiles(search, DebugFilePaths(path, identity, wanted.debug_link),
                       identity.origin == IdOrigin::kBuildIdNote ? identity.build_id : "", remote));
    if (search.files.size() == files) return nullptr;
    PROFD_ASSIGN(result, RunJob(search));
    wanted = WantedFiles::Decode(result.note);
  }
  if (!result.table && !wanted.supplement_id.empty()) {
    std::vector<std::string> paths =
        DebugFilePaths(path, {IdOrigin::kBuildIdNote, wanted.supplement_id}, "");
    // The binary chose it, and on the host it must not lead out of the debug directory.
    const std::string& named = wanted.supplement_path;
    if (named.starts_with('/') && !Contains(named, "..")) paths.push_back(named);
    const size_t files = search.files.size();
    PROFD_TRY(AddFiles(search, paths, wanted.supplement_id, remote));
    if (search.files.size() == files && search.wants_download && !remote) return nullptr;
    search.job.supplement_sought = true;
    PROFD_ASSIGN(result, RunJob(search));
  }
  if (result.table) search.wants_download = false;
  return result.table;
}

void LineFinder::OpenBinary(Search& search) {
  if (const TablePtr names = shelf_.Find(BinaryKey(search.job.identity)).value_or(nullptr)) {
    search.job.segments = names->segments();
  }
  search.use.user = UserBehind(search.use.process);
  const Result<MappedFile> mapped = FindMappedFile(search.use);
  Result<UniqueFd> file = mapped.ok() ? ReopenRegularFile(mapped->path_fd.get()) : mapped.error();
  struct stat status{};
  if (!file.ok() || fstat(file->get(), &status) != 0 || status.st_uid != search.owner.uid) return;
  search.owner.groups = {status.st_gid};
  search.files.push_back(*std::move(file));
}

Status LineFinder::AddFiles(Search& search, const std::vector<std::string>& paths,
                            const std::string& build_id, bool remote) {
  std::ranges::move(OpenDebugFiles(paths, search.use.process, search.owner),
                    std::back_inserter(search.files));
  if (build_id.empty() || !debuginfod_.enabled()) return {};
  search.wants_download = true;
  if (!remote) return {};
  Result<UniqueFd> fetched = debuginfod_.Fetch(build_id);
  if (!fetched.ok()) return fetched.error().code == Code::kNotFound ? Status() : fetched.error();
  search.files.push_back(*std::move(fetched));
  return {};
}

Result<Extracted> LineFinder::RunJob(const Search& search) {
  std::vector<int> fds;
  for (const UniqueFd& file : search.files) fds.push_back(file.get());
  const auto time_left = [&] { return search.answers->deadline - MonotonicNow(); };
  if (fds.empty() || time_left() <= 0) return Extracted();
  const Error late{Code::kDeadlineExceeded, "there was no time left to read its lines"};
  if (!job_slots_.try_acquire_for(std::chrono::nanoseconds(time_left()))) return late;
  const WorkerLimits limits{.time = time_left(), .memory = kGiB, .output = 4 * kKiB, .nice = 5};
  Result<Extracted> extracted =
      limits.time > 0 ? tasks_.Extract(kLinesJob, fds, search.job.Encode(), limits) : late;
  job_slots_.release();
  return extracted;
}

}  // namespace profd
