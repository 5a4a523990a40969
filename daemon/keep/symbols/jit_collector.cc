#include "daemon/keep/symbols/jit_collector.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <utility>

#include "daemon/keep/symbols/jit_files.h"
#include "daemon/record/process/users.h"
#include "lib/base/shortage.h"
#include "lib/symbols/table_key.h"
#include "worker/names/job_protocol.h"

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
constexpr Nanos kGlanceInterval = kSecond;
// A process that lives so long gets a table even without a map, for the next run of profd to find.
constexpr Nanos kWorthResuming = 10 * kSecond;
constexpr Nanos kBirthSlack = kMillisecond;

bool HasEnded(int32_t pid) { return kill(pid, 0) != 0 && errno == ESRCH; }

Nanos StartOf(const std::string& key) { return ParseJitKey(key).value_or(ProcessKey()).started; }

// The keys that the pid has on the shelf, latest first.
Result<std::vector<std::string>> KeysOfPid(TableShelf& shelf, const std::string& key) {
  PROFD_ASSIGN(std::vector<std::string> keys, shelf.KeysStartingWith(PidPrefixOf(key)));
  std::ranges::sort(keys, std::greater(), StartOf);
  return keys;
}

}  // namespace

struct JitCollector::Watch {
  std::string key;
  uint32_t user = 0;
  bool holder = false;
  Nanos first_sampled = 0;
  bool resumed = false;  // So no sample tells of its jitdump.

  // Under the lock.
  Lane lane = kProcessLane;
  ProcessHandle process;
  bool ended = false;
  bool busy = false;
  bool has_map = false;
  bool has_dump = false;
  JitState table_state;  // Of the table that it last made.
  Nanos sampled = 0;
  Nanos glanced = 0;
  Nanos looked = 0;   // When the last look began.
  Nanos checked = 0;  // When the last one began that left the table up to date.
  Nanos stored = 0;   // When the last one began that left the table saying so.
  Nanos store_by = 0;
  Nanos interval = 0;

  // For the one task that is busy with it.
  JitFiles files;
  std::optional<JitState> made;
  std::shared_ptr<const FileRange> found_dump;
  uint64_t table_bytes = 0;
  bool complained = false;

  // Until when the table is known to lack nothing. The shelf may have lost its latest version, and
  // a file that went into it may be out of reach.
  Nanos CheckedFor(const JitState& state) const {
    const bool sees_all = (has_map || state.map.bytes == 0) && (has_dump || state.dump.bytes == 0);
    return sees_all && state == table_state ? checked : 0;
  }
};

JitCollector::JitCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id)
    : shelf_(shelf), tasks_(tasks), boot_id_(std::move(boot_id)) {}

void JitCollector::OnJit(const ProcessHandle& process, bool ended) {
  const std::lock_guard lock(reports_mutex_);
  if (reports_.size() < 2 * kMaxWatches) reports_.push_back({process, ended, MonotonicNow()});
}

Status JitCollector::Resume() {
  PROFD_ASSIGN(const auto keys, shelf_.KeysStartingWith(JitKeyPrefix(boot_id_)));
  std::map<int32_t, Nanos> latest;
  for (const std::string& key : keys) {
    const ProcessKey process = ParseJitKey(key).value_or(ProcessKey());
    if (process.pid <= 0 || HasEnded(process.pid)) continue;
    latest[process.pid] = std::max(latest[process.pid], process.started);
  }
  const std::lock_guard lock(reports_mutex_);
  for (const auto& [pid, started] : latest)
    reports_.push_back({{{pid, started}, pid}, false, started, true});
  return {};
}

bool JitCollector::Tick() {
  const std::lock_guard lock(mutex_);
  TakeReports();
  const Nanos now = MonotonicNow();
  for (const auto& [key, watch] : watches_) {
    // The news of its end may have been lost, and its filesystems must not stay busy.
    if (watch->holder && HasEnded(watch->process.key.pid)) watch->ended = true;
    const Nanos interval = watch->interval + (watch->sampled >= watch->looked ? 0 : kIdleInterval);
    if (watch->ended || watch->looked == 0 || now >= watch->looked + interval) {
      Schedule(watch);
    } else if (watch->holder && (watch->has_map || watch->has_dump) &&
               watch->sampled > watch->glanced && now >= watch->glanced + kGlanceInterval) {
      ScheduleGlance(watch);
    }
  }
  return !watches_.empty();
}

Result<FoundTable> JitCollector::Find(const std::string& key, Nanos since, Nanos deadline,
                                      bool for_keeping) {
  std::unique_lock lock(mutex_);
  TakeReports();
  const std::vector<std::shared_ptr<Watch>> watches = WatchesOfPid(key);
  FoundTable found;
  for (const std::shared_ptr<Watch>& watch : watches) {
    if (for_keeping) watch->store_by = std::max(watch->store_by, since);
    const auto behind = [&] { return (for_keeping ? watch->stored : watch->checked) < since; };
    const auto followed = [&] { return std::ranges::count(WatchesOfPid(key), watch) > 0; };
    // A task that is under way may have begun too early, or be only a glance.
    for (int round = 0; round < 3 && behind() && followed(); ++round) {
      if (round > 0 && !watch->busy && watch->looked >= since && watch->checked < since) break;
      Schedule(watch);
      lock.unlock();
      tasks_.Await(watch->key, deadline);
      lock.lock();
    }
    found.late = found.late || (behind() && followed());
  }
  lock.unlock();

  PROFD_ASSIGN(const auto keys, KeysOfPid(shelf_, key));
  for (const std::string& other : keys) {
    if (StartOf(other) < StartOf(key)) break;
    PROFD_ASSIGN(TablePtr table, shelf_.Find(other));
    const Nanos born = table ? table->details().jit.born : 0;
    if (other != key && (born == 0 || born > StartOf(key) + kBirthSlack)) continue;
    found.lost = !table;
    lock.lock();
    for (const std::shared_ptr<Watch>& watch : watches) {
      if (table && watch->key == other) found.checked = watch->CheckedFor(table->details().jit);
    }
    found.table = std::move(table);
    return found;
  }
  found.lost = shelf_.Dropped(key);
  return found;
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
      Share& share = shares_[user];
      if (user != 0 && share.watches >= kMaxWatchesPerUser) continue;
      ++share.watches;
      // A user leaves the others as many as that user has.
      const bool holder = holders_ + (user != 0 ? share.holders : 0) < kMaxHolders;
      share.holders += holder ? 1 : 0;
      holders_ += holder ? 1 : 0;
      found = watches_
                  .emplace(key, std::make_shared<Watch>(
                                    Watch{key, user, holder, report.time, report.resumed}))
                  .first;
    }
    Watch& watch = *found->second;
    watch.process = std::move(report.process);
    watch.ended = watch.ended || report.ended;
    watch.sampled = MonotonicNow();
    const auto of_pid = WatchesOfPid(key);
    Nanos latest = 0;
    for (const auto& other : of_pid) latest = std::max(latest, other->process.key.started);
    for (const auto& other : of_pid) other->ended |= other->process.key.started < latest;
  }
}

std::vector<std::shared_ptr<JitCollector::Watch>> JitCollector::WatchesOfPid(
    const std::string& key) const {
  const std::string prefix = PidPrefixOf(key);
  std::vector<std::shared_ptr<Watch>> found;
  for (auto watch = watches_.lower_bound(prefix);
       watch != watches_.end() && watch->first.starts_with(prefix); ++watch) {
    found.push_back(watch->second);
  }
  return found;
}

void JitCollector::Schedule(const std::shared_ptr<Watch>& watch) {
  if (watch->busy) return;
  const auto task = [this, watch, lane = watch->lane] {
    lane == kProcessLane ? ChooseLane(watch) : Look(*watch);
  };
  watch->busy = tasks_.Submit(watch->lane, watch->key, task, watch->user);
}

void JitCollector::ScheduleGlance(const std::shared_ptr<Watch>& watch) {
  if (watch->busy) return;
  watch->glanced = MonotonicNow();
  const auto task = [this, watch] {
    (void)watch->files.Glance();
    const std::lock_guard lock(mutex_);
    watch->busy = false;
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
  const bool must_store = ended || watch.stored < watch.store_by;
  const Nanos began = watch.glanced = watch.looked = MonotonicNow();
  lock.unlock();

  JitFiles& files = watch.files;
  const Status status = Read(watch, process, must_store);
  const std::optional<Error> trouble = status.ok() ? files.refusal() : status.error();
  if (trouble && !std::exchange(watch.complained, true)) {
    tasks_.NoteFailure(fmt::format("JIT code in process {}", process.key.pid), *trouble);
  }
  const bool may_pass = !status.ok() && IsShortage(status.error());
  const bool last = !may_pass && (ended || !files.process_lives());
  if (last || !watch.holder) files.Release();

  lock.lock();
  watch.busy = false;
  watch.has_map = files.has_map();
  watch.has_dump = files.has_dump();
  watch.table_state = watch.made.value_or(JitState());
  if (status.ok()) watch.checked = began;
  if (status.ok() && must_store) watch.stored = began;
  // A small map that is rewritten again and again makes a large table.
  const auto size =
      static_cast<Nanos>(std::max(std::min(files.map_bytes(), 128 * kMiB), watch.table_bytes / 2));
  watch.interval = std::max(std::clamp(2 * watch.interval, kFirstInterval, kUsualInterval),
                            size * kIntervalPerMapByte);
  if (!last) return;
  Share& share = shares_[watch.user];
  share.holders -= watch.holder ? 1 : 0;
  holders_ -= watch.holder ? 1 : 0;
  if (--share.watches == 0) shares_.erase(watch.user);
  watches_.erase(watch.key);
}

Status JitCollector::Read(Watch& watch, ProcessHandle process, bool must_store) {
  JitFiles& files = watch.files;
  if (std::exchange(watch.resumed, false)) watch.found_dump = FindJitDump(process.key.pid);
  if (!process.jit_dump) process.jit_dump = watch.found_dump;
  PROFD_TRY(files.Find(process));
  if (files.born() == 0) return {};
  PROFD_ASSIGN(const TablePtr earlier, EarlierTable(watch));
  const bool lost = watch.made && (!earlier || earlier->details().jit != *watch.made);
  if (lost) files.ForgetPast();
  const bool for_good = must_store || !files.process_lives();
  if (shelf_.Has(watch.key) && !files.changed() && !(files.any() && (for_good || lost))) return {};
  if (!files.any() && !earlier) {
    const bool lasts = must_store || MonotonicNow() - watch.first_sampled > kWorthResuming;
    if (!lasts || !files.process_lives() || shelf_.Dropped(watch.key)) return {};
  }

  std::vector<int> fds = files.Descriptors();
  if (earlier) fds.push_back(earlier->fd());
  const JitUpdate update = files.Update(process.key, watch.first_sampled, earlier.get());
  PROFD_ASSIGN(const Extracted extracted, tasks_.Extract(kJitJob, fds, EncodeJitUpdate(update)));
  if (!extracted.table) return {};
  shelf_.Put(watch.key, extracted.table, watch.user);
  watch.table_bytes = extracted.table->bytes();
  watch.made = extracted.table->details().jit;
  files.NoteRead();
  return {};
}

// Its own, or else that of an earlier key of the same process.
Result<TablePtr> JitCollector::EarlierTable(const Watch& watch) {
  PROFD_ASSIGN(const auto keys, KeysOfPid(shelf_, watch.key));
  const auto latest = std::ranges::find_if(
      keys, [&](const std::string& key) { return StartOf(key) <= StartOf(watch.key); });
  if (latest == keys.end() ||
      (*latest != watch.key && StartOf(*latest) < watch.files.born() - kBirthSlack)) {
    return nullptr;
  }
  return shelf_.Find(*latest);
}

}  // namespace profd
