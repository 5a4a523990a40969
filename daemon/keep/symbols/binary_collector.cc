#include "daemon/keep/symbols/binary_collector.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/keep/symbols/debug_files.h"
#include "daemon/record/process/users.h"
#include "lib/base/bytes.h"
#include "lib/base/safe_open.h"
#include "lib/symbols/table_key.h"
#include "worker/elf/identify.h"
#include "worker/elf/jobs.h"
#include "worker/names/job_protocol.h"
#include "worker/sandbox/job_series.h"

namespace profd {
namespace {

constexpr size_t kMaxRememberedFiles = 4096;
constexpr uint64_t kLargeBinary = 4 * kMiB;
// A debug file may be installed later.
constexpr Nanos kRereadStrippedAfter = 10 * kMinute;
constexpr size_t kMostTwins = 16;

bool HaveSameCode(const Identity& a, const Identity& b) {
  return a.build_id == b.build_id && !a.digest.empty() &&
         a.digest.substr(0, kDigestBytes / 2) == b.digest.substr(0, kDigestBytes / 2);
}

// Another user could give a copy any names.
bool MayLend(const Identity& lender, const Identity& borrower) {
  return lender.owner == 0 || lender.owner == borrower.owner;
}

}  // namespace

struct BinaryCollector::File {
  std::string key;
  Stamp stamp;
  FileName name;
  Identity identity;
  ProcessHandle process;
  uint32_t user = 0;
  UniqueFd fd;

  bool large() const { return stamp.size > kLargeBinary; }
  TableAccount account() const {
    return user != 0 && identity.owner == 0 ? user + kRunsRootsFile : user;
  }
};

void BinaryCollector::OnFile(const InspectedFile& inspected) {
  if (inspected.identity.build_id.empty()) return;
  const auto file = std::make_shared<File>(
      File{BinaryKey(inspected.identity), StampOf(inspected.fd), inspected.name, inspected.identity,
           inspected.process, inspected.user});
  shelf_.Touch(file->key);
  if (file->identity.owner == 0) shelf_.ShareWith(file->key, file->account());
  if (!Claim(*file)) return;
  file->fd.Reset(fcntl(inspected.fd, F_DUPFD_CLOEXEC, 0));
  const auto task = [this, file, turn = inspected.series ? inspected.series->NewTurn() : nullptr] {
    const Status read = ReadOwnSymbols(file, turn.get());
    if (!read.ok()) tasks_.NoteFailure(file->name.path, read.error());
  };
  const Lane lane = DeviceLane(file->name.major, file->name.minor, file->large());
  if (!file->fd.valid() || !tasks_.Submit(lane, file->key, task, file->user)) {
    Postpone(*file, 0);
    tasks_.NoteFailure(file->name.path, {Code::kResourceExhausted, "too many files wait"});
  }
}

void BinaryCollector::Revisit(const StoredBinary& binary, const ProcessKey& process,
                              const Placement& placement) {
  if (binary.file.kind != BinaryKind::kFile || binary.identity.build_id.empty()) return;
  const std::string key = BinaryKey(binary.identity);
  if (!ClaimVisit(key)) return;
  const ProcessHandle handle{process, process.pid};
  FileUse use{std::make_shared<FileName>(binary.file), handle, placement.start, placement.end,
              MonotonicNow()};
  tasks_.Submit(
      DeviceLane(binary.file.major, binary.file.minor, false), key,
      [this, use, identity = binary.identity]() mutable {
        use.user = UserBehind(use.process);
        (void)Visit(use, identity);
      },
      AccountOf(handle));
}

bool BinaryCollector::ClaimVisit(const std::string& key) {
  const bool held = shelf_.Has(key);
  const Nanos now = MonotonicNow();
  const std::lock_guard lock(mutex_);
  if (next_visit_.size() >= kMaxRememberedFiles) next_visit_.clear();
  Nanos& next = held ? next_visit_[key].if_held : next_visit_[key].if_lost;
  if (now < next) return false;
  next = now + kRereadStrippedAfter;
  return true;
}

Status BinaryCollector::Visit(const FileUse& use, const Identity& identity) {
  PROFD_ASSIGN(const MappedFile mapped, FindMappedFile(use));
  PROFD_ASSIGN(const UniqueFd file, ReopenRegularFile(mapped.path_fd.get()));
  if (mapped.rewritten || LastReading(StampOf(file.get())).key != BinaryKey(identity)) {
    const int files[] = {file.get()};
    PROFD_ASSIGN(const std::string reply, tasks_.RunJob(kIdentifyJob, files, ""));
    if (DecodeIdentity(ByteReader(reply).String(), file.get()) != identity) return {};
  }
  OnFile({file.get(), *use.name, identity, use.process, use.user});
  return {};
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
  const bool held = shelf_.Has(file.key);
  const Nanos now = MonotonicNow();
  const std::lock_guard lock(mutex_);
  if (readings_.size() >= kMaxRememberedFiles) readings_.clear();
  Nanos& next = readings_[file.stamp].next;
  if (now < next && held) return false;
  next = now + kRereadStrippedAfter;
  return true;
}

BinaryCollector::Reading BinaryCollector::LastReading(const Stamp& stamp) {
  const std::lock_guard lock(mutex_);
  const auto found = readings_.find(stamp);
  return found != readings_.end() ? found->second : Reading();
}

void BinaryCollector::Postpone(const File& file, Nanos delay) {
  const std::lock_guard lock(mutex_);
  readings_[file.stamp].next = MonotonicNow() + delay;
  if (next_visit_.size() >= kMaxRememberedFiles) next_visit_.clear();
  next_visit_[file.key].if_held = MonotonicNow() + delay;
}

Status BinaryCollector::ReadOwnSymbols(const std::shared_ptr<File>& file, JobTurn* turn) {
  Reading reading = LastReading(file->stamp);
  PROFD_ASSIGN(TablePtr best, shelf_.Find(file->key));
  if (!best || reading.key != file->key || best->details().named < reading.symbols) {
    PROFD_ASSIGN(const Extracted extracted, Extract(*file, {}, turn));
    PROFD_ASSIGN(best, shelf_.Find(file->key));
    reading = {reading.next, file->key, best ? best->details().named : 0, extracted.note};
    const std::lock_guard lock(mutex_);
    readings_[file->stamp] = reading;
  }
  const SymbolSource source = best ? best->header().source : SymbolSource::kDynamic;
  Postpone(*file, source >= SymbolSource::kGo ? kDay : kRereadStrippedAfter);
  if (source == SymbolSource::kDebugFile) return {};
  if (source == SymbolSource::kSymtab && reading.debug_link.empty()) return {};
  // In another lane, since the search goes through mounts that the process chose.
  tasks_.Submit(
      MountNamespaceLane(file->process.tid), file->key,
      [this, file, link = reading.debug_link] {
        ReadDebugFile(*file, link);
        Download(file);
      },
      file->user);
  return {};
}

void BinaryCollector::ReadDebugFile(const File& file, const std::string& debug_link) {
  struct stat binary{};
  if (fstat(file.fd.get(), &binary) != 0) return;
  const std::vector<UniqueFd> candidates =
      OpenDebugFiles(DebugFilePaths(file.name.path, file.identity, debug_link), file.process,
                     {binary.st_uid, {binary.st_gid}});
  if (!candidates.empty()) ExtractWith(file, candidates);
}

// Only for a file that still lacks names. Lines are fetched when they are asked for.
void BinaryCollector::Download(const std::shared_ptr<File>& file) {
  const TablePtr known = shelf_.Find(file->key).value_or(nullptr);
  if (!debuginfod_.enabled() || file->identity.origin != IdOrigin::kBuildIdNote ||
      (known && known->header().source >= SymbolSource::kGo)) {
    return;
  }
  const auto task = [this, file] {
    Result<UniqueFd> fetched = debuginfod_.Fetch(file->identity.build_id);
    if (!fetched.ok()) return;
    std::vector<UniqueFd> candidates;
    candidates.push_back(*std::move(fetched));
    ExtractWith(*file, candidates);
  };
  // Not under the table's key, for which queries would wait.
  tasks_.Submit(kDownloadLane, "download-" + file->key, task, file->user);
}

void BinaryCollector::ExtractWith(const File& file, const std::vector<UniqueFd>& debug_files) {
  const Result<Extracted> extracted = Extract(file, debug_files);
  if (!extracted.ok()) tasks_.NoteFailure(file.name.path, extracted.error());
}

Result<Extracted> BinaryCollector::Extract(const File& file,
                                           const std::vector<UniqueFd>& debug_files,
                                           JobTurn* turn) {
  PROFD_ASSIGN(const TablePtr known, shelf_.Find(file.key));
  std::string fewest_symbols;
  // Even an empty table is worth having: it says that the file need not be read again.
  PutVarint(fewest_symbols, known ? uint64_t{known->details().named} + 1 : 0);
  std::vector<int> fds = {file.fd.get()};
  for (const UniqueFd& debug_file : debug_files) fds.push_back(debug_file.get());
  PROFD_ASSIGN(Extracted extracted, tasks_.Extract(kElfSymbolsJob, fds, fewest_symbols,
                                                   SymbolJobLimits(file.large(), turn)));

  const Stamp stamp = StampOf(file.fd.get());
  if (stamp.size != file.stamp.size || stamp.modified != file.stamp.modified) {
    return Error{Code::kFailedPrecondition, "it was rewritten before it was read"};
  }
  if (!extracted.table) return extracted;
  shelf_.PutIfRicher(file.key, extracted.table, file.account());
  PROFD_TRY(ShareWithTwins(file.identity));
  return extracted;
}

// Twins are files with one build ID and the same code, such as a program and its stripped copy.
Status BinaryCollector::ShareWithTwins(const Identity& own) {
  PROFD_ASSIGN(const auto keys, shelf_.KeysStartingWith(BinaryKeyPrefix(own.build_id)));
  const std::string own_key = BinaryKey(own);
  size_t twins = 0;
  for (const std::string& key : keys) {
    const Identity other = ParseBinaryKey(key).value_or(Identity());
    if (key == own_key || !HaveSameCode(own, other)) continue;
    if (MayLend(other, own) && ++twins <= kMostTwins) PROFD_TRY(Lend(key, own_key));
    if (MayLend(own, other) && ++twins <= kMostTwins) PROFD_TRY(Lend(own_key, key));
  }
  return {};
}

Status BinaryCollector::Lend(const std::string& from, const std::string& to) {
  PROFD_ASSIGN(const TablePtr lender, shelf_.Find(from));
  PROFD_ASSIGN(const TablePtr borrower, shelf_.Find(to));
  if (!lender || !borrower || borrower->header().source >= SymbolSource::kGo ||
      lender->header().source < SymbolSource::kSymtab ||
      lender->details().named <= borrower->details().named) {
    return {};
  }
  const int tables[] = {borrower->fd(), lender->fd()};
  PROFD_ASSIGN(const Extracted extracted, tasks_.Extract(kBorrowJob, tables));
  if (extracted.table && shelf_.Has(to)) shelf_.PutIfRicher(to, extracted.table);
  return {};
}

}  // namespace profd
