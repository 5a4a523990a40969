#include "symbols/jit_collector.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <utility>

#include "binaries/mapped_file.h"
#include "process/users.h"
#include "symbols/job_protocol.h"
#include "symbols/perf_map_finder.h"
#include "symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMaxWatches = 4096;
constexpr size_t kMaxWatchesPerUser = kMaxWatches / 2;
constexpr size_t kMaxHolders = 256;
// Exports and exits read a map afresh, so the looks in between matter only if profd is killed.
constexpr Nanos kFirstInterval = kSecond;
constexpr Nanos kUsualInterval = 10 * kSecond;
constexpr Nanos kIdleInterval = kMinute;
constexpr Nanos kIntervalPerMapByte = 5 * kSecond / kMiB;  // Keeps the cost of a large map level.

}  // namespace

struct JitCollector::Watch {
  std::string key;
  uint32_t user = 0;
  bool holder = false;

  // Under the lock.
  Lane lane = kProcessLane;
  ProcessHandle process;
  bool ended = false;
  bool busy = false;
  bool sampled = true;  // Since the last look.
  Nanos looked = 0;     // When the last look began.
  Nanos interval = 0;

  // For the one task that is busy with it.
  PerfMapFinder finder;
  std::optional<FileStamp> read;
  uint64_t table_bytes = 0;
  bool complained = false;
};

JitCollector::JitCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id)
    : shelf_(shelf), tasks_(tasks), boot_id_(std::move(boot_id)) {}

void JitCollector::OnJit(const ProcessHandle& process, bool ended) {
  const std::lock_guard lock(reports_mutex_);
  if (reports_.size() < 2 * kMaxWatches) reports_.push_back({process, ended});
}

bool JitCollector::Tick() {
  const std::lock_guard lock(mutex_);
  TakeReports();
  const Nanos now = MonotonicNow();
  for (const auto& [key, watch] : watches_) {
    // The news of its end may have been lost, and its filesystems must not stay busy.
    if (watch->holder && kill(watch->process.key.pid, 0) != 0 && errno == ESRCH)
      watch->ended = true;
    const Nanos interval = watch->sampled ? watch->interval : watch->interval + kIdleInterval;
    if (watch->ended || now >= watch->looked + interval) Schedule(watch);
  }
  return !watches_.empty();
}

void JitCollector::Refresh(const std::string& key, Nanos since, Nanos deadline) {
  // A look that is under way may have begun too early, so it takes two rounds.
  for (int round = 0; round < 2; ++round) {
    {
      const std::lock_guard lock(mutex_);
      TakeReports();
      const auto found = watches_.find(key);
      if (found == watches_.end()) return;
      if (found->second->looked < since) Schedule(found->second);
    }
    tasks_.Await(key, deadline);
  }
}

void JitCollector::EndAll() {
  const std::lock_guard lock(mutex_);
  TakeReports();
  for (const auto& [key, watch] : watches_) {
    watch->ended = true;
    Schedule(watch);
  }
}

void JitCollector::TakeReports() {
  std::vector<Report> reports;
  {
    const std::lock_guard lock(reports_mutex_);
    reports.swap(reports_);
  }
  for (Report& report : reports) {
    const std::string key = JitKey(boot_id_, report.process.key);
    auto found = watches_.find(key);
    if (found == watches_.end()) {
      if (watches_.size() >= kMaxWatches) continue;
      const uint32_t user = AccountOf(report.process);
      if (user != 0 && watches_by_user_[user] >= kMaxWatchesPerUser) continue;
      ++watches_by_user_[user];
      const bool holder = holders_ < kMaxHolders;
      if (holder) ++holders_;
      found = watches_.emplace(key, std::make_shared<Watch>(Watch{key, user, holder})).first;
    }
    Watch& watch = *found->second;
    watch.process = std::move(report.process);
    watch.ended = watch.ended || report.ended;
    watch.sampled = true;
  }
}

void JitCollector::Schedule(const std::shared_ptr<Watch>& watch) {
  if (watch->busy) return;
  const auto task = [this, watch, lane = watch->lane] {
    lane == kProcessLane ? ChooseLane(watch) : Look(*watch);
  };
  watch->busy = tasks_.Submit(watch->lane, watch->key, task, watch->user);
}

void JitCollector::ChooseLane(const std::shared_ptr<Watch>& watch) {
  std::unique_lock lock(mutex_);
  const int32_t tid = watch->process.tid;
  lock.unlock();
  const Lane lane = MountNamespaceLane(tid);
  lock.lock();
  watch->lane = lane;
  watch->busy = false;
  Schedule(watch);
}

void JitCollector::Look(Watch& watch) {
  std::unique_lock lock(mutex_);
  const ProcessHandle process = watch.process;
  const bool ended = watch.ended;
  watch.looked = MonotonicNow();
  watch.sampled = false;
  lock.unlock();

  const Status status = ReadMap(watch, process);
  if (!status.ok() && status.error().code != Code::kNotFound &&
      !std::exchange(watch.complained, true)) {
    tasks_.NoteFailure(fmt::format("JIT code in process {}", process.key.pid), status.error());
  }
  const bool last = ended || !watch.finder.process_lives();
  if (last || !watch.holder) watch.finder.Release();

  lock.lock();
  watch.busy = false;
  // A small map that is rewritten again and again makes a large table.
  const auto size = static_cast<Nanos>(
      std::max(std::min(watch.read ? watch.read->size : 0, 128 * kMiB), watch.table_bytes / 2));
  watch.interval = std::max(std::clamp(2 * watch.interval, kFirstInterval, kUsualInterval),
                            size * kIntervalPerMapByte);
  if (!last) return;
  if (watch.holder) --holders_;
  if (--watches_by_user_[watch.user] == 0) watches_by_user_.erase(watch.user);
  watches_.erase(watch.key);
}

Status JitCollector::ReadMap(Watch& watch, const ProcessHandle& process) {
  PROFD_ASSIGN(const int map, watch.finder.Find(process));
  PROFD_ASSIGN(const FileStamp stamp, FileStamp::Of(map));
  if (stamp.size == 0 || (watch.read == stamp && shelf_.Has(watch.key))) return {};
  const bool settled = stamp.IsSettled();

  std::vector<int> files = {map};
  const TablePtr earlier = shelf_.Find(watch.key);
  if (earlier) {
    files.push_back(earlier->fd());
    watch.table_bytes = earlier->bytes();
  }
  watch.read = FileStamp{.size = stamp.size};
  PROFD_ASSIGN(const Extracted extracted, tasks_.Extract(kPerfMapJob, files));
  if (extracted.table) {
    shelf_.Put(watch.key, extracted.table);
    watch.table_bytes = extracted.table->bytes();
  }
  // Otherwise it may yet change without a new time.
  if (settled) watch.read = stamp;
  return {};
}

}  // namespace profd
