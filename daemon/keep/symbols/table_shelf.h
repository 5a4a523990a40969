// Where tables are kept: on disk within a budget, and in memory until the disk has taken them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/base/log_quota.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/keep/symbols/table_file.h"
#include "lib/base/clock.h"

namespace profd {

inline constexpr uint64_t kMaxTablesInMemory = 24 * kMiB;  // While the disk takes none.
inline constexpr size_t kMaxTables = 20'000;

// When room is short, the account that has the most gives way.
//
// Thread-safe. Only Find, KeysStartingWith and Tidy touch the disk, and they hold up no other
// method.
class TableShelf {
 public:
  TableShelf(std::string directory, uint64_t budget, std::shared_ptr<Disk> disk);

  // Null if there is none, or it cannot be read. A damaged one is dropped, so that it can be
  // extracted again. Fails only for a shortage of descriptors or memory.
  Result<TablePtr> Find(const std::string& key);
  Result<std::vector<std::string>> KeysStartingWith(const std::string& prefix);
  bool Has(const std::string& key) const;

  // Whether a table of JIT code had names, and was dropped. Most such code never has a table.
  bool Dropped(const std::string& key) const;

  // The table is a memfd's, and can be found at once. The account counts for a new key only.
  void Put(const std::string& key, TablePtr table, TableAccount account = 0);
  void PutIfRicher(const std::string& key, TablePtr table, TableAccount account = 0);

  // Notes that the recording needs the table now.
  void Touch(const std::string& key);

  // Moves the table to root's account, unless it is in this one.
  void ShareWith(const std::string& key, TableAccount account);

  // Lists the directory the first time, writes what is in memory, and applies the budget.
  // One call at a time.
  void Tidy();
  Nanos tidying_due() const;  // kNever if there is nothing to do.

  void SetBudget(uint64_t bytes);
  void Describe(SymbolUsage& usage) const;
  const std::string& directory() const { return directory_; }

 private:
  struct Entry {
    TablePtr in_memory;  // Newer than the file, if there is one.
    // What follows the key in the file's name; empty without a file. Unlike a whole path, it
    // seldom needs an allocation.
    std::string suffix;
    uint64_t file_bytes = 0;
    TableAccount account = 0;
    Nanos used_wall = 0;
    Nanos stamped_wall = 0;  // The file's time, which carries used_wall across restarts.
    uint32_t named = 0;      // Known once it has been put or verified.
    bool verified = false;
    bool newly_shared = false;  // Its suffix has the earlier account.

    bool stamp_is_old() const { return used_wall - stamped_wall > 10 * kMinute; }
  };
  using Entries = std::map<std::string, Entry>;
  using Weigh = std::function<uint64_t(const Entries::value_type&)>;
  struct Victim {
    std::string key;
    // When it was chosen.
    TableAccount account = 0;
    Nanos used_wall = 0;
  };

  // These take the lock themselves.
  Status Scan();
  Status WriteOne(const std::string& key, const TablePtr& table);
  Result<bool> MakeRoom(uint64_t bytes, const std::string& newcomer);
  void StampFiles();
  void RenameShared();
  Status MarkDropped();
  Status TidyOnce();

  // These need it held.
  std::string PathOf(const Entries::value_type& entry) const;  // Empty without a file.
  void SetPath(Entries::iterator entry, std::string_view path);
  void Replace(const std::string& key, TablePtr table, TableAccount account);
  void SetFile(Entries::iterator entry, std::string_view path, uint64_t bytes);
  void EraseIfEmpty(Entries::iterator entry);
  void NoteChange(const std::string& key);
  std::vector<Victim> ChooseVictims(const Weigh& weigh, const std::string& newcomer,
                                    uint64_t most) const;
  Status Evict(const Victim& victim, std::unique_lock<std::mutex>& lock);
  void ShedMemory();
  void NoteEviction(const Entries::value_type& entry);
  void NoteDropped(const std::string& key, uint64_t bytes);
  bool DiskIsSlow() const;

  const std::string directory_;
  const std::shared_ptr<Disk> disk_;

  LogQuota log_quota_;

  std::mutex scanning_;
  bool scanned_ = false;

  mutable std::mutex mutex_;
  Entries entries_;
  // The entries that may be ahead of their files. Tidying runs for each new table, so it must not
  // look at the thousands of others.
  std::set<std::string> changed_;
  std::map<std::string, Nanos> dropped_;  // With the wall time.
  std::vector<std::string> unmarked_;     // Those of them that have no empty file yet.
  uint64_t budget_;
  uint64_t disk_bytes_ = 0;
  uint64_t memory_bytes_ = 0;
  size_t tables_in_memory_ = 0;
  std::string evicting_;  // The key whose file is being removed.
  bool dirty_ = true;
  Nanos retry_at_ = 0;
  Nanos busy_since_ = kNever;  // Of the current step on disk.
  std::optional<Error> problem_;
  uint64_t evicted_total_ = 0;
  Nanos newest_evicted_wall_ = 0;
};

}  // namespace profd
