#include "symbols/binary_collector.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "symbols/debug_files.h"
#include "symbols/job_protocol.h"
#include "symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMaxRememberedFiles = 4096;
// A debug file may be installed later.
constexpr Nanos kRereadStrippedAfter = 10 * kMinute;

}  // namespace

struct BinaryCollector::File {
  std::string key;
  Stamp stamp;
  FileName name;
  Identity identity;
  ProcessHandle process;
  UniqueFd fd;
};

void BinaryCollector::OnFile(const InspectedFile& inspected) {
  if (inspected.identity.build_id.empty()) return;
  const auto file =
      std::make_shared<File>(File{BinaryKey(inspected.identity.build_id), StampOf(inspected.fd),
                                  inspected.name, inspected.identity, inspected.process});
  shelf_.Touch(file->key);
  if (!Claim(*file)) return;
  file->fd.Reset(fcntl(inspected.fd, F_DUPFD_CLOEXEC, 0));
  if (!file->fd.valid() || !tasks_.Submit(DeviceLane(file->name.major, file->name.minor), file->key,
                                          [this, file] { ReadOwnSymbols(file); })) {
    Postpone(*file, 0);
    tasks_.NoteFailure(file->name.path, {Code::kResourceExhausted, "too many files wait"});
  }
}

BinaryCollector::Stamp BinaryCollector::StampOf(int fd) {
  struct statx status{};
  // Unlike fstat, this asks no server.
  statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status);
  return {uint64_t{status.stx_dev_major} << 32 | status.stx_dev_minor, status.stx_ino,
          status.stx_size,
          static_cast<uint64_t>(status.stx_mtime.tv_sec) * kSecond + status.stx_mtime.tv_nsec};
}

bool BinaryCollector::Claim(const File& file) {
  const bool wanted = !shelf_.Has(file.key) && !tasks_.Pending(file.key);
  const Nanos now = MonotonicNow();
  const std::lock_guard lock(mutex_);
  if (next_reading_.size() >= kMaxRememberedFiles) next_reading_.clear();
  Nanos& next = next_reading_[file.stamp];
  if (now < next && !wanted) return false;
  next = now + kRereadStrippedAfter;
  return true;
}

void BinaryCollector::Postpone(const File& file, Nanos delay) {
  const std::lock_guard lock(mutex_);
  next_reading_[file.stamp] = MonotonicNow() + delay;
}

void BinaryCollector::ReadOwnSymbols(const std::shared_ptr<File>& file) {
  const Result<Extracted> extracted = Extract(*file, {});
  if (!extracted.ok()) return tasks_.NoteFailure(file->name.path, extracted.error());
  const TablePtr best = shelf_.Find(file->key);
  const SymbolSource source = best ? best->header().source : SymbolSource::kDynamic;
  if (source >= SymbolSource::kSymtab) Postpone(*file, kDay);
  if (source == SymbolSource::kDebugFile) return;
  if (source == SymbolSource::kSymtab && extracted->note.empty()) return;
  // In another lane, since the search goes through mounts that the process chose.
  tasks_.Submit(MountNamespaceLane(file->process.tid), file->key,
                [this, file, link = extracted->note] { ReadDebugFile(*file, link); });
}

void BinaryCollector::ReadDebugFile(const File& file, const std::string& debug_link) {
  const std::vector<UniqueFd> candidates =
      OpenDebugFiles(DebugFilePaths(file.name.path, file.identity, debug_link), file.process);
  if (candidates.empty()) return;
  const Result<Extracted> extracted = Extract(file, candidates);
  if (!extracted.ok()) tasks_.NoteFailure(file.name.path, extracted.error());
}

Result<Extracted> BinaryCollector::Extract(const File& file,
                                           const std::vector<UniqueFd>& debug_files) {
  const TablePtr known = shelf_.Find(file.key);
  std::string fewest_symbols;
  // Even an empty table is worth having: it says that the file need not be read again.
  PutVarint(fewest_symbols, known ? uint64_t{known->header().symbols} + 1 : 0);
  std::vector<int> fds = {file.fd.get()};
  for (const UniqueFd& debug_file : debug_files) fds.push_back(debug_file.get());
  PROFD_ASSIGN(Extracted extracted, tasks_.Extract(kElfSymbolsJob, fds, fewest_symbols));

  const Stamp stamp = StampOf(file.fd.get());
  if (stamp.size != file.stamp.size || stamp.modified != file.stamp.modified) {
    return Error{Code::kFailedPrecondition, "it was rewritten before it was read"};
  }
  if (extracted.table) shelf_.PutIfRicher(file.key, extracted.table);
  return extracted;
}

}  // namespace profd
