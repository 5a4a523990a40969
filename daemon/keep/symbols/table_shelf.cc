#include "daemon/keep/symbols/table_shelf.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/shortage.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMaxMemfds = 256;
constexpr Nanos kSlowAfter = 10 * kSecond;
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
  const std::string path = PathOf(*entry);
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
  if (path != PathOf(*entry)) {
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

void TableShelf::ShareWith(const std::string& key, TableAccount account) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry == entries_.end() || entry->second.account == account || entry->second.account == 0) {
    return;
  }
  entry->second.account = 0;
  entry->second.newly_shared = true;
  NoteChange(key);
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
  NoteChange(key);
  ShedMemory();
}

std::string TableShelf::PathOf(const Entries::value_type& entry) const {
  const auto& [key, table] = entry;
  return table.suffix.empty() ? "" : JoinPath(directory_, key + table.suffix);
}

void TableShelf::SetPath(Entries::iterator entry, std::string_view path) {
  entry->second.suffix = path.empty() ? "" : path.substr(path.rfind('/') + 1 + entry->first.size());
}

void TableShelf::SetFile(Entries::iterator entry, std::string_view path, uint64_t bytes) {
  disk_bytes_ +=
      DiskFootprint(bytes) - DiskFootprint(std::exchange(entry->second.file_bytes, bytes));
  SetPath(entry, path);
  EraseIfEmpty(entry);
}

void TableShelf::EraseIfEmpty(Entries::iterator entry) {
  if (entry->second.in_memory || !entry->second.suffix.empty()) return;
  changed_.erase(entry->first);
  entries_.erase(entry);
}

void TableShelf::NoteChange(const std::string& key) {
  changed_.insert(key);
  dirty_ = true;
}

// From the account that weighs most. Size counts beside age, or a few huge tables would first push
// out all the small ones. One that weighs nothing is not chosen. The newcomer is the last of its
// account, and gives an empty answer. The first victim takes its peers along, up to a weight of
// `most` in all.
std::vector<TableShelf::Victim> TableShelf::ChooseVictims(const Weigh& weigh,
                                                          const std::string& newcomer,
                                                          uint64_t most) const {
  struct Candidate {
    const Entries::value_type* entry;
    uint64_t weight;
  };
  std::vector<Candidate> candidates;
  std::map<TableAccount, uint64_t> weights;
  for (const auto& entry : entries_) {
    const uint64_t weight = weigh(entry);
    if (weight > 0) candidates.push_back({&entry, weight});
    weights[entry.second.account] += weight;
  }
  const auto rank = [&, now = WallNow()](const Candidate& candidate) {
    const auto& [key, table] = *candidate.entry;
    const Nanos unused = std::max<Nanos>(now - table.used_wall, 0);
    return std::pair(std::tuple(unused > kAbandonedAfter, weights[table.account], key != newcomer,
                                unused > kDay),
                     static_cast<double>(candidate.weight) * ToSeconds(unused + kMinute));
  };
  std::ranges::make_heap(candidates, {}, rank);
  if (candidates.empty() || candidates.front().entry->first == newcomer) return {};

  const Candidate first = candidates.front();
  std::vector<Victim> victims;
  uint64_t taken = 0;
  do {
    const auto& [key, table] = *candidates.front().entry;
    victims.push_back({key, table.account, table.used_wall});
    taken += candidates.front().weight;
    std::ranges::pop_heap(candidates, {}, rank);
    candidates.pop_back();
  } while (!candidates.empty() && rank(candidates.front()).first == rank(first).first &&
           taken + candidates.front().weight <= most);
  return victims;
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
    if (victim == entries_.end()) victim = entries_.find(ChooseVictims(weigh, "", 0).front().key);
    NoteEviction(*victim);
    memory_bytes_ -= std::exchange(victim->second.in_memory, nullptr)->bytes();
    --tables_in_memory_;
    victim->second.named = 0;
    victim->second.verified = false;
    EraseIfEmpty(victim);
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
  if (dropped_.insert_or_assign(key, WallNow()).second) unmarked_.push_back(key);
  dirty_ = true;
}

bool TableShelf::DiskIsSlow() const { return MonotonicNow() - kSlowAfter > busy_since_; }

}  // namespace profd
