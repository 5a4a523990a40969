#include "daemon/record/binaries/file_reader.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <optional>

#include "daemon/record/process/users.h"
#include "lib/base/bytes.h"
#include "lib/base/log.h"
#include "lib/base/safe_open.h"
#include "worker/elf/identify.h"
#include "worker/elf/jobs.h"
#include "worker/sandbox/job_series.h"

namespace profd {
namespace {

constexpr size_t kMaxKnownFiles = 4096;
constexpr uint64_t kLargestInSeries = 16 * kMiB;

// Samples wait for these jobs, above all on an overloaded host, so they run at raised priority. But
// anyone can make new files, so they do that only for a share of the time, with some saved up.
constexpr int kUrgentNice = -15;
constexpr int kUrgentOneIn = 20;
constexpr Nanos kUrgentReserve = 20 * kSecond;
constexpr Nanos kMostChargedAJob = 3 * kSecond;  // Then the worker demotes it.

constexpr WorkerLimits kIdentifyLimits{
    .time = 20 * kSecond, .memory = 256 * kMiB, .output = kKiB, .nice = 0};
constexpr WorkerLimits kRulesLimits{
    .time = 60 * kSecond, .memory = kGiB, .output = kMaxRuleTableBytes, .nice = 0};

Error Overdrawn() { return {Code::kUnavailable, "its user has used their share of the CPU limit"}; }

uint64_t SizeClass(uint64_t size) {
  return (size > 256 * kKiB ? 1 : 0) + (size > 3 * kMiB ? 1 : 0) + (size > 16 * kMiB ? 1 : 0);
}

std::shared_ptr<Content> ContentWithoutRules() {
  auto content = std::make_shared<Content>();
  content->state = Image::State::kReady;
  content->rules_claimed = true;
  return content;
}

// Spares the worker the files in which JIT compilers keep code, which change all the time.
Result<bool> StartsLikeElf(int fd) {
  char magic[SELFMAG] = {};
  if (pread(fd, magic, sizeof magic, 0) < 0) return SystemError("cannot read the file");
  return std::string_view(magic, sizeof magic) == ELFMAG;
}

Status CheckUnchanged(int fd, const FileStamp& stamp) {
  PROFD_ASSIGN(const FileStamp now, FileStamp::Of(fd));
  if (now.size == stamp.size && now.modified_wall == stamp.modified_wall) return {};
  return Error{Code::kNotFound, "it was rewritten while it was read"};
}

}  // namespace

// A file that is known already need not be opened at all.
class FileReader::OpenOnDemand {
 public:
  explicit OpenOnDemand(const MappedFile& mapped)
      : path_fd_(mapped.path_fd.get()),
        series_(mapped.stamp.size <= kLargestInSeries ? std::make_shared<JobSeries>() : nullptr) {}

  Result<int> Get() {
    if (!opened_) {
      PROFD_ASSIGN(UniqueFd fd, ReopenRegularFile(path_fd_));
      opened_ = std::make_shared<UniqueFd>(std::move(fd));
    }
    return opened_->get();
  }

  const std::shared_ptr<UniqueFd>& opened() const { return opened_; }

  // Null for a large file, whose jobs had better run side by side.
  JobSeries* series() const { return series_.get(); }
  std::shared_ptr<JobTurn> NewTurn() const { return series_ ? series_->NewTurn() : nullptr; }

 private:
  int path_fd_;
  std::shared_ptr<JobSeries> series_;
  std::shared_ptr<UniqueFd> opened_;
};

FileReader::FileReader(Worker& worker, Inspector::Options options, Wakeup stop)
    : worker_(worker),
      budget_(worker.budget()),
      options_(std::move(options)),
      stop_(std::move(stop)),
      not_elf_(ContentWithoutRules()),
      finders_("profd-find", {.slow_after = 100 * kMillisecond}),
      parsers_("profd-parse",
               {.threads = 12, .queued_per_lane = 128, .queued = 256, .stalled_after = kNever}) {}

bool FileReader::Find(uint64_t ticket, FileUse use, bool with_rules, Nanos expires) {
  const uint64_t device = makedev(use.name->major, use.name->minor);
  const uint32_t account = AccountOf(use.process);
  if (!budget_->Allows(account, Allowance::kLookUp)) {
    Post(results_.found, {.ticket = ticket, .deferred = true});
    return true;
  }
  return finders_.Submit(
      device, expires,
      [self = shared_from_this(), ticket, use = std::move(use), with_rules, account]() mutable {
        use.user = UserBehind(use.process);
        Found found{ticket};
        if (const Status status = self->Examine(use, with_rules, found); !status.ok()) {
          if (self->stopped_) return;  // A stalled task may outlive even the log.
          Log(LogLevel::kDebug, "cannot read {}: {}", use.name->path, status.error().message);
          const Code code = status.error().code;
          found.gone = code == Code::kNotFound || code == Code::kFailedPrecondition;
        }
        self->budget_->Charge(account, Allowance::kLookUp, TakeThreadCost());
        self->Post(self->results_.found, std::move(found));
      },
      account);
}

FileReader::Results FileReader::TakeResults() {
  const std::lock_guard lock(mutex_);
  return std::exchange(results_, {});
}

void FileReader::Tick() {
  finders_.Tick();
  parsers_.Tick();
}

void FileReader::Stop() {
  stopped_ = true;
  stop_.Signal();
  finders_.Stop();
  parsers_.Stop();
  const std::unique_lock wait_for_users(outside_);
}

Status FileReader::Examine(const FileUse& use, bool with_rules, Found& found) {
  PROFD_ASSIGN(const MappedFile mapped, Locate(use));
  const bool settled = mapped.stamp.IsSettled();
  OpenOnDemand file(mapped);
  PROFD_ASSIGN(found.content, ContentOf(use, mapped, file, found));
  found.same_from = mapped.same_from;
  found.same_until = mapped.same_until;
  if (found.content == not_elf_) return {};
  // With another device, the file that was found only passes on the one that was mapped.
  if (settled && mapped.stamp.device == makedev(use.name->major, use.name->minor)) {
    found.watch = changes_.Add(mapped.path_fd.get(), mapped.stamp);
  }
  if (with_rules && !found.content->rules_claimed.exchange(true)) {
    FetchRules(use, mapped.stamp, found.content, file);
  }
  Report(use, *found.content, file);
  return {};
}

Result<MappedFile> FileReader::Locate(const FileUse& use) const {
  if (use.name->kind != BinaryKind::kVdso) return FindMappedFile(use);
  PROFD_TRY(vdso_);
  UniqueFd fd(fcntl(vdso_->get(), F_DUPFD_CLOEXEC, 0));
  PROFD_ASSIGN(const FileStamp stamp, FileStamp::Of(fd.get()));
  return MappedFile{std::move(fd), stamp, false, 0, MonotonicNow() + kMinute};
}

Result<std::shared_ptr<Content>> FileReader::ContentOf(const FileUse& use, const MappedFile& mapped,
                                                       OpenOnDemand& file, Found& found) {
  if (!mapped.rewritten) {
    if (std::shared_ptr<Content> known = Recall(mapped.stamp)) return known;
  }
  const bool settled = mapped.stamp.IsSettled() || use.name->kind == BinaryKind::kVdso;
  PROFD_ASSIGN(const int fd, file.Get());
  PROFD_ASSIGN(const bool is_elf, StartsLikeElf(fd));
  if (!is_elf && (!mapped.rewritten || use.name->path.starts_with("/memfd:"))) return not_elf_;
  if (mapped.rewritten) return Error{Code::kNotFound, "it was rewritten after it was mapped"};

  found.deferred = !budget_->Allows(use.user, Allowance::kIdentity);
  if (found.deferred) return Overdrawn();
  const auto identified = Identify(*use.name, fd, file.NewTurn().get());
  budget_->Charge(use.user, Allowance::kIdentity, TakeThreadCost());
  PROFD_ASSIGN(std::shared_ptr<Content> content, identified);
  PROFD_TRY(CheckUnchanged(fd, mapped.stamp));
  return settled ? Remember(mapped.stamp, std::move(content)) : content;
}

// A file that the parser rejects or dies of counts as no ELF file.
Result<std::shared_ptr<Content>> FileReader::Identify(const FileName& name, int fd, JobTurn* turn) {
  const Result<std::string> reply = RunJob(kIdentifyJob, fd, kIdentifyLimits, turn);
  if (!reply.ok()) {
    const Code code = reply.error().code;
    if (code != Code::kInvalidArgument && code != Code::kInternal) return reply.error();
    Log(log_quota_.Take(), "{} will have no names: {}", name.path, reply.error().message);
    return not_elf_;
  }
  ByteReader in(*reply);
  const std::optional<Identity> identity = DecodeIdentity(in.String(), fd);
  if (!identity) return not_elf_;
  auto content = std::make_shared<Content>();
  content->identity = std::make_shared<const Identity>(*identity);
  if (const auto runtime = DecodeRuntimeExports(in.rest())) {
    content->runtime = std::make_shared<const RuntimeExports>(*runtime);
  }
  return content;
}

std::shared_ptr<Content> FileReader::Recall(const FileStamp& stamp) {
  const std::lock_guard lock(known_mutex_);
  const auto entry = known_.find(stamp);
  if (entry == known_.end()) return nullptr;
  entry->second.last_use = ++uses_;
  return entry->second.content;
}

std::shared_ptr<Content> FileReader::Remember(const FileStamp& stamp,
                                              std::shared_ptr<Content> content) {
  const std::lock_guard lock(known_mutex_);
  // Containers see one image's file on devices of their own. A build ID alone is not enough to
  // share rules, since anyone can write a file that claims the C library's.
  for (const auto& [other, known] : known_) {
    if (other.inode == stamp.inode && other.size == stamp.size &&
        other.changed_wall == stamp.changed_wall && content->identity && known.content->identity &&
        *content->identity == *known.content->identity) {
      content = known.content;
      break;
    }
  }
  if (known_.size() >= kMaxKnownFiles) {
    known_.erase(std::ranges::min_element(known_, {},
                                          [](const auto& entry) { return entry.second.last_use; }));
  }
  known_[stamp] = {content, ++uses_};
  return content;
}

void FileReader::Report(const FileUse& use, Content& content, OpenOnDemand& file) {
  const Nanos now = MonotonicNow();
  Nanos due = content.next_report;
  if (!options_.on_file || now < due) return;
  const Result<int> fd = file.Get();
  if (!fd.ok() || !content.next_report.compare_exchange_strong(due, now + kMinute)) return;
  const std::shared_lock lock(outside_);
  if (stopped_) return;
  options_.on_file({*fd, *use.name, *content.identity, use.process, use.user, file.series()});
}

void FileReader::FetchRules(const FileUse& use, const FileStamp& stamp,
                            const std::shared_ptr<Content>& content, OpenOnDemand& file) {
  const Result<int> fd = file.Get();
  if (!fd.ok()) return Post(results_.rules, {content, fd.error()});
  const auto task = [self = shared_from_this(), opened = file.opened(), name = use.name, stamp,
                     content, turn = file.NewTurn(), queued = MonotonicNow(), user = use.user] {
    if (!self->budget_->Allows(user, Allowance::kRules)) {
      return self->Post(self->results_.rules, {content, Overdrawn(), true});
    }
    const Nanos began = MonotonicNow();
    Result<RuleTable> table = self->ReadRules(opened->get(), stamp, turn.get());
    self->budget_->Charge(user, Allowance::kRules, TakeThreadCost());
    if (self->stopped_) return;
    if (table.ok()) {
      Log(LogLevel::kDebug, "unwind rules: {} bytes in {} ms, after {} ms in the queue, for {}",
          table->bytes(), (MonotonicNow() - began) / kMillisecond, (began - queued) / kMillisecond,
          name->path);
    } else {
      Log(self->log_quota_.Take(), "{} has no unwind rules for now: {}", name->path,
          table.error().message);
    }
    self->Post(self->results_.rules, {content, std::move(table)});
  };
  // Small files do not queue behind large ones. The task must not expire, since dropping it would
  // close the file on the recording thread.
  const uint64_t lane = stamp.device * 4 + SizeClass(stamp.size);
  if (!parsers_.Submit(lane, MonotonicNow() + 365 * kDay, task, use.user)) {
    Post(results_.rules, {content, Error{Code::kUnavailable, "too many files wait"}});
  }
}

Result<RuleTable> FileReader::ReadRules(int fd, const FileStamp& stamp, JobTurn* turn) {
  PROFD_ASSIGN(std::string bytes, RunJob(kUnwindRulesJob, fd, kRulesLimits, turn));
  PROFD_TRY(CheckUnchanged(fd, stamp));
  return RuleTable::Parse(std::move(bytes));
}

Result<std::string> FileReader::RunJob(std::string_view job, int fd, WorkerLimits limits,
                                       JobTurn* turn) {
  const std::shared_lock lock(outside_);
  if (stopped_) return Error{Code::kCancelled, "profd is stopping"};
  limits.cancel_fd = stop_.fd();
  limits.turn = turn;
  const Nanos began = MonotonicNow();
  const bool urgent = urgency_repaid_ - began < kUrgentReserve * kUrgentOneIn;
  if (urgent) limits.nice = kUrgentNice;
  Result<std::string> reply = worker_.Run(job, {&fd, 1}, "", limits);
  if (urgent) {
    const std::lock_guard guard(mutex_);
    urgency_repaid_ = std::max(urgency_repaid_.load(), began) +
                      std::min(MonotonicNow() - began, kMostChargedAJob) * kUrgentOneIn;
  }
  return reply;
}

template <typename T>
void FileReader::Post(std::vector<T>& queue, T result) {
  const std::lock_guard lock(mutex_);
  queue.push_back(std::move(result));
}

}  // namespace profd
