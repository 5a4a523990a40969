// A table as a file in a shelf's or a capture's directory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/keep/history/disk.h"
#include "lib/symbols/symbol_table.h"

namespace profd {

// Whom a table is charged to: a user's ID. Root's files that only this user runs are counted apart,
// so that the user's own files cannot push out a library that others may come to need.
using TableAccount = uint64_t;
inline constexpr TableAccount kRunsRootsFile = TableAccount{1} << 32;

// KEY.sym2 in root's account, and otherwise KEY@ACCOUNT.sym2.
std::string TablePath(const std::string& directory, const std::string& key,
                      TableAccount account = 0);

struct TableFileName {
  std::string key;
  TableAccount account = 0;
};

// Empty unless it is a table of a version that this profd knows.
std::optional<TableFileName> ParseTableFileName(std::string_view name);

Result<TablePtr> OpenUnverifiedTable(const std::string& path);
Result<TablePtr> OpenTableFile(const std::string& path);

// Writes and syncs the file, but not its directory.
Status WriteTableFile(Disk& disk, const SymbolTable& table, const std::string& path);

// Atomically, since a pending capture's tables are replaced as they grow.
Status LinkOrCopyTable(Disk& disk, const SymbolTable& table, const std::string& path);

}  // namespace profd
