#include "daemon/keep/symbols/table_shelf.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/shortage.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr std::string_view kDroppedSuffix = ".dropped";
constexpr std::string_view kPartialName = "partial";
constexpr size_t kMaxMemfds = 256;
constexpr Nanos kRetryInterval = 3 * kSecond;
constexpr Nanos kSlowAfter = 10 * kSecond;
constexpr Nanos kStampInterval = 10 * kMinute;
// No history is likely to need a table that has been unused for so long, whoever's it is.
constexpr Nanos kAbandonedAfter = 30 * kDay;
constexpr uint64_t kEmptyTableBytes =
    sizeof(TableHeader) + sizeof(TableDetails) + sizeof(SymbolEntry) + sizeof(uint32_t);

}  // namespace

TableShelf::TableShelf(std::string directory, uint64_t budget, std::shared_ptr<Disk> disk)
    : directory_(std::move(directory)), disk_(std::move(disk)), budget_(budget) {}

Result<TablePtr> TableShelf::Find(const std::string& key) {
  if (const Status scanned = Scan(); !scanned.ok() && IsShortage(scanned.error())) {
    return scanned.error();
  }
  std::unique_lock lock(mutex_);
  auto entry = entries_.find(key);
  if (entry == entries_.end()) return nullptr;
  if (entry->second.in_memory) return entry->second.in_memory;
  const bool verified = entry->second.verified;
  const std::string path = entry->second.path;
  lock.unlock();
  const Result<TablePtr> table = verified ? OpenUnverifiedTable(path) : OpenTableFile(path);

  lock.lock();
  entry = entries_.find(key);
  if (entry == entries_.end()) return table.value_or(nullptr);
  if (entry->second.in_memory) return entry->second.in_memory;
  if (table.ok()) {
    entry->second.verified = true;
    entry->second.named = (*table)->details().named;
    return *table;
  }
  if (IsShortage(table.error())) return table.error();
  if (path != entry->second.path) {
    lock.unlock();
    return Find(key);
  }
  const Code code = table.error().code;
  if (key != evicting_ && (code == Code::kDataLoss || code == Code::kNotFound)) {
    NoteDropped(key, entry->second.file_bytes);
    SetFile(entry, "", 0);
    lock.unlock();
    Log(LogLevel::kWarning, "dropping {}: {}", path, table.error().message);
    (void)disk_->Remove(path);
  }
  return nullptr;
}

Result<std::vector<std::string>> TableShelf::KeysStartingWith(const std::string& prefix) {
  if (const Status scanned = Scan(); !scanned.ok() && IsShortage(scanned.error())) {
    return scanned.error();
  }
  const std::lock_guard lock(mutex_);
  std::vector<std::string> keys;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry) {
    keys.push_back(entry->first);
  }
  return keys;
}

bool TableShelf::Has(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(key);
}

bool TableShelf::Dropped(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return dropped_.contains(key) && !entries_.contains(key);
}

void TableShelf::Put(const std::string& key, TablePtr table, TableAccount account) {
  const std::lock_guard lock(mutex_);
  Replace(key, std::move(table), account);
}

void TableShelf::PutIfRicher(const std::string& key, TablePtr table, TableAccount account) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end() || entry->second.named < table->details().named) {
    Replace(key, std::move(table), account);
  }
}

void TableShelf::Touch(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return;
  entry->second.used_wall = WallNow();
  if (entry->second.used_wall - entry->second.stamped_wall > kStampInterval) dirty_ = true;
}

void TableShelf::ShareWith(const std::string& key, TableAccount account) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end() || entry->second.account == account || entry->second.account == 0) {
    return;
  }
  entry->second.account = 0;
  entry->second.newly_shared = dirty_ = true;
}

void TableShelf::Tidy() {
  {
    const std::lock_guard lock(mutex_);
    dirty_ = false;
    busy_since_ = MonotonicNow();
  }
  const Status status = TidyOnce();
  const std::lock_guard lock(mutex_);
  busy_since_ = kNever;
  if (status.ok()) {
    if (problem_) Log(LogLevel::kInfo, "symbols are stored in {} again", directory_);
    problem_.reset();
  } else {
    if (!problem_) Log(LogLevel::kWarning, "symbols stay in memory: {}", status.error().message);
    problem_ = status.error();
    dirty_ = true;
    retry_at_ = MonotonicNow() + kRetryInterval;
  }
  ShedMemory();
}

Nanos TableShelf::tidying_due() const {
  const std::lock_guard lock(mutex_);
  return dirty_ ? retry_at_ : kNever;
}

void TableShelf::SetBudget(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(budget_, bytes) != bytes) dirty_ = true;
}

void TableShelf::Describe(SymbolUsage& usage) const {
  const std::lock_guard lock(mutex_);
  usage.tables = entries_.size();
  usage.disk_bytes = disk_bytes_;
  usage.disk_limit = budget_;
  usage.memory_bytes = memory_bytes_;
  usage.evicted_total = evicted_total_;
  if (problem_ || DiskIsSlow()) {
    usage.warnings.push_back(fmt::format(
        "new symbols are held in memory only, up to {}: {}; profd stores them once the disk works",
        FormatSize(kMaxTablesInMemory), problem_ ? problem_->message : "the disk is slow"));
  }
  if (WallNow() - newest_evicted_wall_ < kDay) {
    usage.warnings.push_back(
        fmt::format("symbols were dropped for lack of room, so some code that last ran before {} "
                    "has no names; raise symbols.disk",
                    FormatWallTime(newest_evicted_wall_)));
  }
}

Status TableShelf::TidyOnce() {
  PROFD_TRY(disk_->MakeDirectory(directory_));
  PROFD_TRY(Scan());
  PROFD_TRY(MakeRoom(0, ""));
  std::vector<std::pair<std::string, TablePtr>> unwritten;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, entry] : entries_) {
      if (entry.in_memory && DiskFootprint(entry.in_memory->bytes()) <= budget_) {
        unwritten.emplace_back(key, entry.in_memory);
      }
    }
  }
  for (auto& [key, table] : unwritten) {
    const Status written = WriteOne(key, std::exchange(table, nullptr));
    if (!written.ok()) {
      (void)disk_->Remove(fmt::format("{}/{}", directory_, kPartialName));
      return written.error();
    }
  }
  if (!unwritten.empty()) PROFD_TRY(disk_->SyncDirectory(directory_));
  RenameShared();
  StampFiles();
  return MarkDropped();
}

Status TableShelf::Scan() {
  const std::lock_guard one_at_a_time(scanning_);
  if (scanned_) return {};
  PROFD_ASSIGN(std::vector<std::string> names, ListDirectory(directory_));
  std::ranges::sort(names);  // So that of two versions of a table, the later is kept.
  for (const std::string& name : names) {
    const std::string path = JoinPath(directory_, name);
    if (name == kPartialName) (void)disk_->Remove(path);
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) continue;
    const Nanos written_wall = std::min(status.st_mtim.tv_sec, WallNow() / kSecond) * kSecond;
    const std::optional<TableFileName> table = ParseTableFileName(name);
    std::unique_lock lock(mutex_);
    if (name.ends_with(kDroppedSuffix)) {
      dropped_[name.substr(0, name.size() - kDroppedSuffix.size())] = {written_wall, true};
    }
    if (!table) continue;
    const auto entry = entries_.try_emplace(table->key).first;
    const std::string superseded = entry->second.path;
    entry->second.account = table->account;
    entry->second.stamped_wall = written_wall;
    entry->second.used_wall = std::max(entry->second.used_wall, written_wall);
    SetFile(entry, path, std::max<uint64_t>(status.st_size, 1));
    lock.unlock();
    if (!superseded.empty()) (void)disk_->Remove(superseded);
  }
  scanned_ = true;
  return {};
}

Status TableShelf::WriteOne(const std::string& key, const TablePtr& table) {
  const uint64_t bytes = DiskFootprint(table->bytes());
  PROFD_ASSIGN(const DiskSpace space, disk_->Space(directory_));
  if (space.Shortfall(bytes) > 0) {
    return Error{Code::kResourceExhausted, "the filesystem of " + directory_ + " is nearly full"};
  }
  PROFD_ASSIGN(const bool fits, MakeRoom(bytes, key));
  std::unique_lock lock(mutex_);
  if (!fits || !entries_.contains(key)) return {};
  const TableAccount account = entries_[key].account;
  const std::string path = TablePath(directory_, key, account);
  const std::string superseded = entries_[key].path;
  lock.unlock();
  // By renaming, so that a capture's link to the older table keeps that table.
  const std::string partial = JoinPath(directory_, kPartialName);
  PROFD_TRY(WriteTableFile(*disk_, *table, partial));
  PROFD_TRY(disk_->Rename(partial, path));

  lock.lock();
  busy_since_ = MonotonicNow();
  const auto entry = entries_.try_emplace(key).first;
  if (!entry->second.newly_shared) entry->second.account = account;
  entry->second.stamped_wall = WallNow();
  if (entry->second.used_wall == 0) entry->second.used_wall = WallNow();
  SetFile(entry, path, table->bytes());
  if (entry->second.in_memory == table) {
    entry->second.in_memory = nullptr;
    memory_bytes_ -= table->bytes();
    --tables_in_memory_;
  }
  lock.unlock();
  return superseded.empty() || superseded == path ? Status() : disk_->Remove(superseded);
}

// Evicts until a file of `bytes` can take the place of the newcomer's. False if it is the newcomer
// that has to give way.
Result<bool> TableShelf::MakeRoom(uint64_t bytes, const std::string& newcomer) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (budget_ == 0) return true;  // Turning the store off destroys nothing.
    const auto replaced = entries_.find(newcomer);
    const uint64_t freed =
        replaced != entries_.end() ? DiskFootprint(replaced->second.file_bytes) : 0;
    if (disk_bytes_ - freed + bytes <= budget_ && entries_.size() <= kMaxTables) return true;
    const auto victim = ChooseVictim(
        [&](const auto& entry) {
          const uint64_t size =
              entry.first == newcomer ? bytes : DiskFootprint(entry.second.file_bytes);
          return size == 0 ? 0 : size + budget_ / kMaxTables;  // Their number is limited too.
        },
        newcomer);
    if (victim == entries_.end() || victim == replaced) return false;
    const std::string key = evicting_ = victim->first;
    const std::string path = victim->second.path;
    lock.unlock();
    const Status removed = disk_->Remove(path);

    lock.lock();
    evicting_.clear();
    PROFD_TRY(removed);
    busy_since_ = MonotonicNow();
    if (const auto entry = entries_.find(key); entry != entries_.end()) {
      if (!entry->second.in_memory) NoteEviction(*entry);
      SetFile(entry, "", 0);
    }
  }
}

void TableShelf::StampFiles() {
  std::vector<std::string> stale;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [key, entry] : entries_) {
      if (entry.used_wall - entry.stamped_wall <= kStampInterval) continue;
      entry.stamped_wall = entry.used_wall;
      if (!entry.path.empty()) stale.push_back(entry.path);
    }
  }
  // A failure costs only the order of eviction after a restart.
  for (const std::string& path : stale) {
    utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  }
}

// By a link, so that the table can be opened at every moment. A failure costs only its account
// after a restart.
void TableShelf::RenameShared() {
  std::unique_lock lock(mutex_);
  std::vector<std::pair<std::string, std::string>> shared;
  for (auto& [key, entry] : entries_) {
    if (std::exchange(entry.newly_shared, false)) shared.emplace_back(key, entry.path);
  }
  lock.unlock();
  for (const auto& [key, old_path] : shared) {
    const std::string path = TablePath(directory_, key);
    if (link(old_path.c_str(), path.c_str()) != 0) continue;
    lock.lock();
    if (const auto entry = entries_.find(key); entry != entries_.end()) entry->second.path = path;
    lock.unlock();
    (void)disk_->Remove(old_path);
  }
}

Status TableShelf::MarkDropped() {
  const auto path_of = [&](const std::string& key) {
    return JoinPath(directory_, key + std::string(kDroppedSuffix));
  };
  std::unique_lock lock(mutex_);
  std::vector<std::string> forgotten;
  while (dropped_.size() > kMaxTables) {
    const auto oldest =
        std::ranges::min_element(dropped_, {}, [](const auto& drop) { return drop.second.wall; });
    forgotten.push_back(dropped_.extract(oldest).key());
  }
  std::vector<std::string> fresh;
  for (auto& [key, drop] : dropped_) {
    if (!std::exchange(drop.marked, true)) fresh.push_back(key);
  }
  lock.unlock();
  for (const std::string& key : forgotten) PROFD_TRY(disk_->Remove(path_of(key)));
  for (const std::string& key : fresh) PROFD_TRY(disk_->Open(path_of(key)));
  return {};
}

void TableShelf::Replace(const std::string& key, TablePtr table, TableAccount account) {
  Entry& entry = entries_.try_emplace(key, Entry{.account = account}).first->second;
  if (entry.in_memory) {
    memory_bytes_ -= entry.in_memory->bytes();
  } else {
    ++tables_in_memory_;
  }
  memory_bytes_ += table->bytes();
  entry.named = table->details().named;
  entry.in_memory = std::move(table);
  entry.used_wall = WallNow();
  entry.verified = true;
  dirty_ = true;
  ShedMemory();
}

// Erases an entry that is left with nothing.
void TableShelf::SetFile(Entries::iterator entry, std::string path, uint64_t bytes) {
  disk_bytes_ +=
      DiskFootprint(bytes) - DiskFootprint(std::exchange(entry->second.file_bytes, bytes));
  entry->second.path = std::move(path);
  if (bytes == 0 && !entry->second.in_memory) entries_.erase(entry);
}

// From the account that weighs most, and the newcomer only as its last. Size counts beside age, or
// a few huge tables would first push out all the small ones. One that weighs nothing is not chosen.
TableShelf::Entries::iterator TableShelf::ChooseVictim(
    const std::function<uint64_t(const Entries::value_type&)>& weigh, const std::string& newcomer) {
  std::map<TableAccount, uint64_t> weights;
  for (const auto& entry : entries_) weights[entry.second.account] += weigh(entry);
  const Nanos now = WallNow();
  const auto victim = std::ranges::max_element(entries_, {}, [&](const auto& entry) {
    const Nanos unused = std::max<Nanos>(now - entry.second.used_wall, 0);
    return std::tuple(weigh(entry) > 0, unused > kAbandonedAfter, weights[entry.second.account],
                      entry.first != newcomer, unused > kDay,
                      static_cast<double>(weigh(entry)) * ToSeconds(unused + kMinute));
  });
  return victim != entries_.end() && weigh(*victim) > 0 ? victim : entries_.end();
}

void TableShelf::ShedMemory() {
  // A table of any size may pass through on its way to a working disk.
  const bool passing = (dirty_ || busy_since_ != kNever) && !problem_ && !DiskIsSlow();
  const uint64_t limit = kMaxTablesInMemory + (passing ? std::min(budget_, kMaxTableBytes) : 0);
  while (memory_bytes_ > limit || tables_in_memory_ > kMaxMemfds) {
    const auto weigh = [&](const Entries::value_type& entry) -> uint64_t {
      const TablePtr& table = entry.second.in_memory;
      return !table ? 0 : memory_bytes_ > limit ? table->bytes() : 1;
    };
    auto victim =
        std::ranges::find_if(entries_, [&](const auto& entry) { return weigh(entry) > limit; });
    if (victim == entries_.end()) victim = ChooseVictim(weigh, "");
    NoteEviction(*victim);
    memory_bytes_ -= std::exchange(victim->second.in_memory, nullptr)->bytes();
    --tables_in_memory_;
    victim->second.named = 0;
    victim->second.verified = false;
    if (victim->second.path.empty()) entries_.erase(victim);
  }
}

void TableShelf::NoteEviction(const Entries::value_type& entry) {
  const auto& [key, table] = entry;
  ++evicted_total_;
  newest_evicted_wall_ = std::max(newest_evicted_wall_, table.used_wall);
  const uint64_t bytes = table.in_memory ? table.in_memory->bytes() : table.file_bytes;
  NoteDropped(key, bytes);
  Log(log_quota_.Take(), "dropped the symbols {} ({}) of user {}: there is no room in {}", key,
      FormatSize(bytes), table.account % kRunsRootsFile,
      table.in_memory ? "memory" : "symbols.disk");
}

void TableShelf::NoteDropped(const std::string& key, uint64_t bytes) {
  if (!ParseJitKey(key) || bytes <= kEmptyTableBytes) return;
  dropped_[key].wall = WallNow();
  dirty_ = true;
}

bool TableShelf::DiskIsSlow() const { return MonotonicNow() - kSlowAfter > busy_since_; }

}  // namespace profd
