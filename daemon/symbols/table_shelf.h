// Where tables are kept: on disk within a budget, and in memory until the disk has taken them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.h"
#include "store/disk.h"
#include "symbols/symbol_store.h"
#include "symbols/symbol_table.h"

namespace profd {

inline constexpr uint64_t kMaxTablesInMemory = 24 * kMiB;  // While the disk takes none.
inline constexpr size_t kMaxTables = 20'000;

// The file of a table in a shelf's or a capture's directory.
std::string TablePath(const std::string& directory, const std::string& key);

// Opens and verifies it.
Result<TablePtr> OpenTableFile(const std::string& path);

// Writes and syncs the file, but not its directory.
Status WriteTableFile(Disk& disk, const SymbolTable& table, const std::string& path);

// Thread-safe. Only Find and Tidy touch the disk, and neither holds up the other methods.
class TableShelf {
 public:
  TableShelf(std::string directory, uint64_t budget, std::shared_ptr<Disk> disk);

  // Null if there is none. A damaged one is dropped, so that it can be extracted again.
  TablePtr Find(const std::string& key);
  bool Has(const std::string& key) const;

  // The table is a memfd's, and can be found at once.
  void Put(const std::string& key, TablePtr table);
  void PutIfRicher(const std::string& key, TablePtr table);

  // Notes that the recording needs the table now.
  void Touch(const std::string& key);

  // Lists the directory the first time, writes what is in memory, and applies the budget.
  // One call at a time.
  void Tidy();
  Nanos tidying_due() const;  // kNever if there is nothing to do.

  void SetBudget(uint64_t bytes);
  void Describe(SymbolUsage& usage) const;
  const std::string& directory() const { return directory_; }

 private:
  struct Entry {
    TablePtr in_memory;       // Newer than the file, if there is one.
    uint64_t disk_bytes = 0;  // 0 without a file.
    Nanos used_wall = 0;
    Nanos stamped_wall = 0;  // The file's time, which carries used_wall across restarts.
    uint32_t symbols = 0;    // Known once it has been put or verified.
    bool verified = false;
  };
  using Entries = std::map<std::string, Entry>;

  // These take the lock themselves.
  Status Scan();
  Status WriteOne(const std::string& key, const TablePtr& table);
  Status MakeRoom(uint64_t bytes, const std::string& spared);
  void StampFiles();
  Status TidyOnce();

  // These need it held.
  void Replace(const std::string& key, TablePtr table);
  void SetDiskBytes(Entries::iterator entry, uint64_t bytes);
  void ShedMemory();
  void NoteEviction(const Entry& entry);
  bool DiskIsSlow() const;

  const std::string directory_;
  const std::shared_ptr<Disk> disk_;

  mutable std::mutex mutex_;
  Entries entries_;
  uint64_t budget_;
  uint64_t disk_bytes_ = 0;
  uint64_t memory_bytes_ = 0;
  size_t tables_in_memory_ = 0;
  std::string evicting_;  // The key whose file is being removed.
  bool scanned_ = false;
  bool dirty_ = true;
  Nanos retry_at_ = 0;
  Nanos busy_since_ = kNever;  // Of the current step on disk.
  std::optional<Error> problem_;
  uint64_t evicted_total_ = 0;
  Nanos newest_evicted_wall_ = 0;
};

}  // namespace profd
