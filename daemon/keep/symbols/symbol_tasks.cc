#include "daemon/keep/symbols/symbol_tasks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd {
namespace {

constexpr Lane kAskedLanes = Lane{1} << 59;
constexpr Lane kExpressLanes = Lane{1} << 60;
constexpr Lane kLargeFileLanes = Lane{1} << 61;
constexpr Lane kDeviceLanes = Lane{1} << 62;
constexpr Lane kNamespaceLanes = Lane{1} << 63;
constexpr Nanos kStalledAfter = 5 * kSecond;

// A waiting task may hold a descriptor, which bounds the queue.
constexpr LanePool::Limits kPoolLimits{
    .threads = 24, .queued_per_lane = 256, .queued = 512, .stalled_after = kMinute};
constexpr LanePool::Limits kDownloadLimits{.threads = 6,
                                           .queued_per_lane = 256,
                                           .queued = 512,
                                           .running_per_lane = 1,
                                           .stalled_after = kMinute};
constexpr int kLargeJobNice = 5;

// A task that is put off holds its file, and so keeps a filesystem busy. Past these limits it runs
// all the same, at the expense of its user's next new files.
constexpr Nanos kLongestParking = 30 * kSecond;
constexpr size_t kMostParked = 1024;
constexpr size_t kMostParkedPerUser = 256;
constexpr size_t kUnparkedAtOnce = 8;

bool IsDownload(Lane lane) { return (lane & ~(kAskedLanes | kExpressLanes)) == kDownloadLane; }

// Empty for the store's own work, which is never put off.
std::optional<Allowance> AllowanceOf(Lane lane) {
  if ((lane & kNamespaceLanes) != 0) return Allowance::kSideFiles;
  if ((lane & kDeviceLanes) != 0) return Allowance::kSymbols;
  return std::nullopt;
}

}  // namespace

WorkerLimits SymbolJobLimits(bool large, JobTurn* turn) {
  return {.time = 2 * kMinute, .output = 4 * kKiB, .nice = large ? kLargeJobNice : 0, .turn = turn};
}

Lane AskedLane(Lane lane) { return kAskedLanes | lane; }

Lane DeviceLane(uint32_t major, uint32_t minor, bool large) {
  return kDeviceLanes | (large ? kLargeFileLanes : 0) | Lane{major} << 32 | minor;
}

Lane MountNamespaceLane(int32_t pid) {
  struct stat status{};
  stat(fmt::format("/proc/{}/ns/mnt", pid).c_str(), &status);
  return kNamespaceLanes | status.st_ino;
}

// A task's place in the pool. A hurried task has two, and runs from whichever comes up first.
class SymbolTasks::Ticket : public std::enable_shared_from_this<Ticket> {
 public:
  Ticket(SymbolTasks& tasks, std::list<Record>::iterator record)
      : tasks_(tasks), owner_(tasks.owner_.lock()), record_(record) {}
  Ticket(const Ticket&) = delete;

  ~Ticket() {
    if (!taken_) Retire();
  }

  void Run(Lane lane) {
    std::unique_lock lock(tasks_.mutex_);
    if (taken_) return;
    const bool overdrawn = tasks_.MustWait(*record_);
    const uint32_t user = record_->user;
    if (overdrawn && MonotonicNow() - record_->submitted < kLongestParking &&
        tasks_.MayPark(user)) {
      record_->parked = shared_from_this();
      return;
    }
    taken_ = true;
    record_->started = MonotonicNow();
    record_->lane = lane;
    const bool asked = record_->hurried;
    std::function<void()> task = std::exchange(record_->task, nullptr);
    lock.unlock();
    std::exchange(task, nullptr)();
    const Nanos cost = TakeThreadCost();
    if (!asked) tasks_.Charge(lane, user, overdrawn, cost);
    Retire();
    if (tasks_.on_news_) tasks_.on_news_();
  }

  // For when the pool has no room for it yet.
  void Park() {
    const std::lock_guard lock(tasks_.mutex_);
    if (!taken_ && !tasks_.stopped_) record_->parked = shared_from_this();
  }

 private:
  void Retire() {
    std::list<Record> retired;  // Closing a task's files may block, so not under the lock.
    const std::lock_guard lock(tasks_.mutex_);
    retired.splice(retired.end(), tasks_.records_, record_);
    tasks_.finished_.notify_all();
  }

  SymbolTasks& tasks_;
  std::shared_ptr<void> owner_;
  std::list<Record>::iterator record_;
  std::atomic<bool> taken_ = false;
};

SymbolTasks::SymbolTasks(Worker& worker, Wakeup stop)
    : worker_(worker),
      budget_(worker.budget()),
      stop_(std::move(stop)),
      pool_("profd-symbols", kPoolLimits),
      downloads_("profd-symbols", kDownloadLimits) {}

void SymbolTasks::Start(std::weak_ptr<void> owner, std::function<void()> on_news) {
  owner_ = std::move(owner);
  on_news_ = std::move(on_news);
}

bool SymbolTasks::Submit(Lane lane, const std::string& key, std::function<void()> task,
                         uint32_t user) {
  std::unique_lock lock(mutex_);
  const bool was_idle = records_.empty();
  const auto record = records_.insert(records_.end(), Record{lane, user, key, std::move(task)});
  record->hurried = (lane & kAskedLanes) != 0;
  auto ticket = std::make_shared<Ticket>(*this, record);
  record->ticket = ticket;
  lock.unlock();
  if (was_idle && on_news_) on_news_();
  return Enqueue(lane, user, std::move(ticket));
}

bool SymbolTasks::Enqueue(Lane lane, uint32_t user, std::shared_ptr<Ticket> ticket) {
  // A task must not expire, since the thread that dropped it could block on closing its file.
  return (IsDownload(lane) ? downloads_ : pool_)
      .Submit(
          lane, MonotonicNow() + 365 * kDay,
          [lane, ticket = std::move(ticket)] { ticket->Run(lane); }, user);
}

void SymbolTasks::Charge(Lane lane, uint32_t user, bool overdrawn, Nanos cpu_time) {
  if (const std::optional<Allowance> allowance = AllowanceOf(lane)) {
    budget_->Charge(user, overdrawn ? Allowance::kOverdue : *allowance, cpu_time);
  } else {
    budget_->Charge(CostPart::kReading, cpu_time);
  }
}

bool SymbolTasks::MustWait(const Record& record) const {
  const std::optional<Allowance> allowance = AllowanceOf(record.lane);
  return allowance && !record.hurried && !budget_->Allows(record.user, *allowance);
}

bool SymbolTasks::MayPark(uint32_t user) const {
  size_t parked = 0;
  size_t of_user = 0;
  for (const Record& record : records_) {
    parked += record.parked != nullptr;
    of_user += record.parked != nullptr && record.user == user;
  }
  return !stopped_ && awaiting_all_ == 0 && parked < kMostParked && of_user < kMostParkedPerUser;
}

// A few of each user's at a time, since the first may use up the allowance again.
void SymbolTasks::Unpark(bool all) {
  std::vector<std::tuple<Lane, uint32_t, std::shared_ptr<Ticket>>> due;
  std::map<uint32_t, size_t> taken;
  std::unique_lock lock(mutex_);
  const Nanos overdue = MonotonicNow() - kLongestParking;
  for (Record& record : records_) {
    if (!record.parked) continue;
    if (all || record.submitted <= overdue ||
        (!MustWait(record) && ++taken[record.user] <= kUnparkedAtOnce)) {
      due.emplace_back(record.lane, record.user, std::move(record.parked));
    }
  }
  lock.unlock();
  for (auto& [lane, user, ticket] : due) {
    if (!Enqueue(lane, user, ticket)) ticket->Park();
  }
}

void SymbolTasks::Tick() {
  Unpark(false);
  pool_.Tick();
  downloads_.Tick();
  budget_->Charge(CostPart::kReading, TakeThreadCost());
}

void SymbolTasks::Await(const std::string& key, Nanos deadline) {
  if (key.empty()) {
    ++awaiting_all_;
    Unpark(true);
  }
  AwaitTasks(key, deadline);
  if (key.empty()) --awaiting_all_;
}

void SymbolTasks::AwaitTasks(const std::string& key, Nanos deadline) {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto queued = std::ranges::find_if(records_, [&](const Record& record) {
      return record.key == key && record.started == kNever && !record.hurried;
    });
    if (queued != records_.end()) {
      queued->hurried = true;
      const Lane lane = queued->lane |= kExpressLanes;
      const uint32_t user = queued->user;
      std::shared_ptr<Ticket> ticket = queued->ticket.lock();
      const bool was_parked = std::exchange(queued->parked, nullptr) != nullptr;
      lock.unlock();
      if (ticket && !Enqueue(lane, user, ticket) && was_parked) ticket->Park();
      ticket.reset();
      lock.lock();
      continue;
    }
    const Nanos now = MonotonicNow();
    const auto awaited = [&](const Record& record) {
      return (key.empty() || record.key == key) && Advancing(record, now);
    };
    if (now >= deadline || std::ranges::none_of(records_, awaited)) return;
    finished_.wait_for(lock, std::chrono::milliseconds(100));
  }
}

bool SymbolTasks::Pending(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::find(records_, key, &Record::key) != records_.end();
}

bool SymbolTasks::idle() const {
  const std::lock_guard lock(mutex_);
  return records_.empty();
}

size_t SymbolTasks::pending_files() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(records_, [](const Record& record) {
    const Lane lane = record.lane & ~kExpressLanes;
    return lane != kDiskLane && lane != kSegmentLane && !IsDownload(lane);
  });
}

bool SymbolTasks::Advancing(const Record& record, Nanos now) const {
  if (record.started != kNever) return now - record.started < kStalledAfter;
  size_t stalled_in_lane = 0;
  size_t stalled_for_user = 0;
  size_t stalled = 0;
  for (const Record& other : records_) {
    if (now - kStalledAfter < other.started || IsDownload(other.lane)) continue;
    ++stalled;
    if (other.user != record.user) continue;
    ++stalled_for_user;
    if (other.lane == record.lane) ++stalled_in_lane;
  }
  return stalled_in_lane < 2 * kPoolLimits.running_per_lane &&
         (stalled < kPoolLimits.threads ||
          stalled_for_user < LanePool::ReservedThreads(kPoolLimits, record.user)) &&
         (record.user == 0 || stalled_for_user < LanePool::ThreadsPerUser(kPoolLimits));
}

Result<std::string> SymbolTasks::RunJob(std::string_view job, std::span<const int> fds,
                                        std::string_view argument, WorkerLimits limits) {
  limits.cancel_fd = stop_.fd();
  const std::shared_lock lock(using_worker_);
  if (stopped_) return Error{Code::kCancelled, "profd is stopping"};
  return worker_.Run(job, fds, argument, limits);
}

Result<Extracted> SymbolTasks::Extract(std::string_view job, std::span<const int> files,
                                       std::string_view argument, const WorkerLimits& limits) {
  PROFD_ASSIGN(UniqueFd output, NewMemfd("symbols"));
  if (ftruncate(output.get(), kMaxTableBytes) != 0) return SystemError("cannot size a memfd");
  std::vector<int> fds = {output.get()};
  fds.insert(fds.end(), files.begin(), files.end());
  PROFD_ASSIGN(const std::string reply, RunJob(job, fds, argument, limits));

  ByteReader in(reply);
  const auto size = static_cast<off_t>(std::min(in.Varint(), kMaxTableBytes));
  Extracted extracted{nullptr, std::string(in.rest())};
  if (size == 0) return extracted;
  // Once sealed, it stays as it is checked, whatever has become of the job.
  if (ftruncate(output.get(), size) != 0 ||
      fcntl(output.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0) {
    return SystemError("cannot seal the table");
  }
  PROFD_ASSIGN(extracted.table, SymbolTable::Open(std::move(output)));
  PROFD_TRY(extracted.table->Verify());
  ++extracted_total_;
  return extracted;
}

void SymbolTasks::NoteFailure(std::string_view subject, const Error& error) {
  if (stopped_) return;
  ++failed_total_;
  Log(log_quota_.Take(), "cannot read the symbols of {}: {}", subject, error.message);
}

void SymbolTasks::Stop() {
  stopped_ = true;
  stop_.Signal();
  pool_.Stop();
  downloads_.Stop();
  Unpark(true);  // The pool refuses them now, so they are dropped.
  const std::unique_lock wait_for_jobs(using_worker_);
}

}  // namespace profd
