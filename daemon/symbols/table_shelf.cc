#include "symbols/table_shelf.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/log.h"

namespace profd {
namespace {

// With the version in the name, one profd never replaces or evicts the files of a newer one.
constexpr std::string_view kSuffix = ".sym1";
constexpr std::string_view kPartialName = "partial";
constexpr size_t kMaxMemfds = 256;
constexpr Nanos kRetryInterval = 3 * kSecond;
constexpr Nanos kSlowAfter = 10 * kSecond;
constexpr Nanos kStampInterval = 10 * kMinute;

class FileSink final : public Sink {
 public:
  FileSink(Disk& disk, const WritableFile& file) : disk_(disk), file_(file) {}

  Status Write(std::string_view bytes) override {
    return disk_.Write(file_, std::exchange(offset_, offset_ + bytes.size()), bytes);
  }

 private:
  Disk& disk_;
  const WritableFile& file_;
  uint64_t offset_ = 0;
};

Result<TablePtr> OpenUnverified(const std::string& path) {
  PROFD_ASSIGN(UniqueFd file, OpenFile(path, O_RDONLY | O_NOFOLLOW));
  return SymbolTable::Open(std::move(file));
}

}  // namespace

std::string TablePath(const std::string& directory, const std::string& key) {
  return fmt::format("{}/{}{}", directory, key, kSuffix);
}

Result<TablePtr> OpenTableFile(const std::string& path) {
  PROFD_ASSIGN(TablePtr table, OpenUnverified(path));
  PROFD_TRY(table->Verify());
  return table;
}

Status WriteTableFile(Disk& disk, const SymbolTable& table, const std::string& path) {
  PROFD_TRY(disk.Remove(path));
  PROFD_ASSIGN(const WritableFile file, disk.Open(path));
  FileSink sink(disk, file);
  PROFD_TRY(table.CopyTo(sink));
  return disk.Sync(file);
}

TableShelf::TableShelf(std::string directory, uint64_t budget, std::shared_ptr<Disk> disk)
    : directory_(std::move(directory)), disk_(std::move(disk)), budget_(budget) {}

TablePtr TableShelf::Find(const std::string& key) {
  std::unique_lock lock(mutex_);
  auto entry = entries_.find(key);
  if (entry == entries_.end() && scanned_) return nullptr;
  if (entry != entries_.end() && entry->second.in_memory) return entry->second.in_memory;
  const bool verified = entry != entries_.end() && entry->second.verified;
  lock.unlock();
  const std::string path = TablePath(directory_, key);
  const Result<TablePtr> table = verified ? OpenUnverified(path) : OpenTableFile(path);

  lock.lock();
  entry = entries_.find(key);
  if (entry != entries_.end() && entry->second.in_memory) return entry->second.in_memory;
  if (table.ok()) {
    if (entry != entries_.end()) {
      entry->second.verified = true;
      entry->second.symbols = (*table)->header().symbols;
    }
    return *table;
  }
  const Code code = table.error().code;
  if (entry != entries_.end() && key != evicting_ &&
      (code == Code::kDataLoss || code == Code::kNotFound)) {
    SetDiskBytes(entry, 0);
    lock.unlock();
    Log(LogLevel::kWarning, "dropping {}: {}", path, table.error().message);
    (void)disk_->Remove(path);
  }
  return nullptr;
}

bool TableShelf::Has(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(key);
}

void TableShelf::Put(const std::string& key, TablePtr table) {
  const std::lock_guard lock(mutex_);
  Replace(key, std::move(table));
}

void TableShelf::PutIfRicher(const std::string& key, TablePtr table) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end() || entry->second.symbols < table->header().symbols) {
    Replace(key, std::move(table));
  }
}

void TableShelf::Touch(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return;
  entry->second.used_wall = WallNow();
  if (entry->second.used_wall - entry->second.stamped_wall > kStampInterval) dirty_ = true;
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
        fmt::format("symbols were dropped for lack of room, so code that last ran before {} may "
                    "have no names; raise symbols.disk",
                    FormatWallTime(newest_evicted_wall_)));
  }
}

Status TableShelf::TidyOnce() {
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
  StampFiles();
  return {};
}

Status TableShelf::Scan() {
  PROFD_TRY(disk_->MakeDirectory(directory_));
  if (const std::lock_guard lock(mutex_); scanned_) return {};
  PROFD_ASSIGN(const std::vector<std::string> names, ListDirectory(directory_));
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", directory_, name);
    if (name == kPartialName) (void)disk_->Remove(path);
    struct stat status{};
    if (!name.ends_with(kSuffix) || lstat(path.c_str(), &status) != 0) continue;
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.try_emplace(name.substr(0, name.size() - kSuffix.size())).first;
    entry->second.stamped_wall = std::min(status.st_mtim.tv_sec, WallNow() / kSecond) * kSecond;
    entry->second.used_wall = std::max(entry->second.used_wall, entry->second.stamped_wall);
    SetDiskBytes(entry, DiskFootprint(std::max<uint64_t>(status.st_size, 1)));
  }
  const std::lock_guard lock(mutex_);
  scanned_ = true;
  return {};
}

Status TableShelf::WriteOne(const std::string& key, const TablePtr& table) {
  const uint64_t bytes = DiskFootprint(table->bytes());
  PROFD_ASSIGN(const DiskSpace space, disk_->Space(directory_));
  if (space.Shortfall(bytes) > 0) {
    return Error{Code::kResourceExhausted, "the filesystem of " + directory_ + " is nearly full"};
  }
  PROFD_TRY(MakeRoom(bytes, key));
  // By renaming, so that a capture's link to the older table keeps that table.
  const std::string partial = fmt::format("{}/{}", directory_, kPartialName);
  PROFD_TRY(WriteTableFile(*disk_, *table, partial));
  PROFD_TRY(disk_->Rename(partial, TablePath(directory_, key)));

  const std::lock_guard lock(mutex_);
  busy_since_ = MonotonicNow();
  const auto entry = entries_.try_emplace(key).first;
  entry->second.stamped_wall = WallNow();
  if (entry->second.used_wall == 0) entry->second.used_wall = WallNow();
  SetDiskBytes(entry, bytes);
  if (entry->second.in_memory == table) {
    entry->second.in_memory = nullptr;
    memory_bytes_ -= table->bytes();
    --tables_in_memory_;
  }
  return {};
}

// Evicts the longest unused until a file of `bytes` can take the place of `spared`'s.
Status TableShelf::MakeRoom(uint64_t bytes, const std::string& spared) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (budget_ == 0) return {};  // Turning the store off destroys nothing.
    const auto replaced = entries_.find(spared);
    const uint64_t freed = replaced != entries_.end() ? replaced->second.disk_bytes : 0;
    if (disk_bytes_ - freed + bytes <= budget_ && entries_.size() <= kMaxTables) return {};
    const auto oldest = std::ranges::min_element(entries_, {}, [&](const auto& entry) {
      return entry.second.disk_bytes == 0 || entry.first == spared ? kNever
                                                                   : entry.second.used_wall;
    });
    if (oldest == entries_.end() || oldest == replaced || oldest->second.disk_bytes == 0) return {};
    const std::string key = evicting_ = oldest->first;
    lock.unlock();
    const Status removed = disk_->Remove(TablePath(directory_, key));

    lock.lock();
    evicting_.clear();
    PROFD_TRY(removed);
    busy_since_ = MonotonicNow();
    if (const auto entry = entries_.find(key); entry != entries_.end()) {
      if (!entry->second.in_memory) NoteEviction(entry->second);
      SetDiskBytes(entry, 0);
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
      if (entry.disk_bytes > 0) stale.push_back(key);
    }
  }
  // A failure costs only the order of eviction after a restart.
  for (const std::string& key : stale) {
    utimensat(AT_FDCWD, TablePath(directory_, key).c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  }
}

void TableShelf::Replace(const std::string& key, TablePtr table) {
  Entry& entry = entries_[key];
  if (entry.in_memory) {
    memory_bytes_ -= entry.in_memory->bytes();
  } else {
    ++tables_in_memory_;
  }
  memory_bytes_ += table->bytes();
  entry.symbols = table->header().symbols;
  entry.in_memory = std::move(table);
  entry.used_wall = WallNow();
  entry.verified = true;
  dirty_ = true;
  ShedMemory();
}

// Erases an entry that is left with nothing.
void TableShelf::SetDiskBytes(Entries::iterator entry, uint64_t bytes) {
  disk_bytes_ += bytes - std::exchange(entry->second.disk_bytes, bytes);
  if (bytes == 0 && !entry->second.in_memory) entries_.erase(entry);
}

void TableShelf::ShedMemory() {
  // A table of any size may pass through on its way to a working disk.
  const bool passing = (dirty_ || busy_since_ != kNever) && !problem_ && !DiskIsSlow();
  const uint64_t limit = kMaxTablesInMemory + (passing ? std::min(budget_, kMaxTableBytes) : 0);
  while (memory_bytes_ > limit || tables_in_memory_ > kMaxMemfds) {
    const auto victim = std::ranges::min_element(entries_, {}, [&](const auto& entry) {
      const TablePtr& table = entry.second.in_memory;
      if (!table) return kNever;
      return table->bytes() > limit ? 0 : entry.second.used_wall;
    });
    NoteEviction(victim->second);
    memory_bytes_ -= std::exchange(victim->second.in_memory, nullptr)->bytes();
    --tables_in_memory_;
    victim->second.symbols = 0;
    victim->second.verified = false;
    SetDiskBytes(victim, victim->second.disk_bytes);
  }
}

void TableShelf::NoteEviction(const Entry& entry) {
  ++evicted_total_;
  newest_evicted_wall_ = std::max(newest_evicted_wall_, entry.used_wall);
}

bool TableShelf::DiskIsSlow() const { return MonotonicNow() - kSlowAfter > busy_since_; }

}  // namespace profd
