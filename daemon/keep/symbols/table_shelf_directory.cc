// The part of table_shelf.h that keeps the directory in step with the entries.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "daemon/keep/symbols/table_shelf.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

namespace profd {
namespace {

constexpr std::string_view kDroppedSuffix = ".dropped";
constexpr std::string_view kPartialName = "partial";
constexpr Nanos kRetryInterval = 3 * kSecond;
// Choosing victims takes milliseconds among thousands of tables, so one choice may free this part
// of the budget.
constexpr uint64_t kEvictedOneIn = 256;

}  // namespace

void TableShelf::Touch(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return;
  entry->second.used_wall = WallNow();
  if (entry->second.stamp_is_old()) NoteChange(key);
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
  std::erase_if(changed_, [&](const std::string& key) {
    const Entry& entry = entries_.at(key);
    return !entry.in_memory && !entry.newly_shared && !entry.stamp_is_old();
  });
}

Nanos TableShelf::tidying_due() const {
  const std::lock_guard lock(mutex_);
  return dirty_ ? retry_at_ : kNever;
}

Status TableShelf::TidyOnce() {
  PROFD_TRY(disk_->MakeDirectory(directory_));
  PROFD_TRY(Scan());
  PROFD_TRY(MakeRoom(0, ""));
  std::vector<std::pair<std::string, TablePtr>> unwritten;
  {
    const std::lock_guard lock(mutex_);
    for (const std::string& key : changed_) {
      const Entry& entry = entries_.at(key);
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
      dropped_[name.substr(0, name.size() - kDroppedSuffix.size())] = written_wall;
    }
    if (!table) continue;
    const auto entry = entries_.try_emplace(table->key).first;
    const std::string superseded = PathOf(*entry);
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
  const auto before = entries_.find(key);
  if (!fits || before == entries_.end()) return {};
  const TableAccount account = before->second.account;
  const std::string path = TablePath(directory_, key, account);
  const std::string superseded = PathOf(*before);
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
    const uint64_t budget = budget_;
    const std::vector<Victim> victims = ChooseVictims(
        [&](const auto& entry) {
          const uint64_t size =
              entry.first == newcomer ? bytes : DiskFootprint(entry.second.file_bytes);
          return size == 0 ? 0 : size + budget_ / kMaxTables;  // Their number is limited too.
        },
        newcomer, budget_ / kEvictedOneIn);
    if (victims.empty()) return false;
    for (const Victim& victim : victims) {
      if (budget_ == budget) PROFD_TRY(Evict(victim, lock));
    }
  }
}

// Spares one that has been used since it was chosen. Releases the lock while it is on the disk.
Status TableShelf::Evict(const Victim& victim, std::unique_lock<std::mutex>& lock) {
  const auto chosen = entries_.find(victim.key);
  if (chosen == entries_.end() || chosen->second.account != victim.account ||
      chosen->second.used_wall != victim.used_wall) {
    return {};
  }
  evicting_ = victim.key;
  const std::string path = PathOf(*chosen);
  lock.unlock();
  const Status removed = disk_->Remove(path);

  lock.lock();
  evicting_.clear();
  PROFD_TRY(removed);
  busy_since_ = MonotonicNow();
  if (const auto entry = entries_.find(victim.key); entry != entries_.end()) {
    if (!entry->second.in_memory) NoteEviction(*entry);
    SetFile(entry, "", 0);
  }
  return {};
}

void TableShelf::StampFiles() {
  std::vector<std::string> stale;
  {
    const std::lock_guard lock(mutex_);
    for (const std::string& key : changed_) {
      auto& keyed = *entries_.find(key);
      Entry& entry = keyed.second;
      if (!entry.stamp_is_old()) continue;
      entry.stamped_wall = entry.used_wall;
      if (!entry.suffix.empty()) stale.push_back(PathOf(keyed));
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
  for (const std::string& key : changed_) {
    auto& entry = *entries_.find(key);
    if (std::exchange(entry.second.newly_shared, false)) shared.emplace_back(key, PathOf(entry));
  }
  lock.unlock();
  for (const auto& [key, old_path] : shared) {
    const std::string path = TablePath(directory_, key);
    if (link(old_path.c_str(), path.c_str()) != 0) continue;
    lock.lock();
    if (const auto entry = entries_.find(key); entry != entries_.end()) SetPath(entry, path);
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
        std::ranges::min_element(dropped_, {}, [](const auto& drop) { return drop.second; });
    forgotten.push_back(dropped_.extract(oldest).key());
  }
  std::vector<std::string> fresh = std::exchange(unmarked_, {});
  std::erase_if(fresh, [&](const std::string& key) { return !dropped_.contains(key); });
  lock.unlock();
  for (const std::string& key : forgotten) PROFD_TRY(disk_->Remove(path_of(key)));
  for (const std::string& key : fresh) PROFD_TRY(disk_->Open(path_of(key)));
  return {};
}

}  // namespace profd
