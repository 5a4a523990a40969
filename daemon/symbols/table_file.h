// A table as a file in a shelf's or a capture's directory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "store/disk.h"
#include "symbols/symbol_table.h"

namespace profd {

// KEY.sym2, or KEY@ACCOUNT.sym2 if it is charged to a user other than root.
std::string TablePath(const std::string& directory, const std::string& key, uint32_t account = 0);

struct TableFileName {
  std::string key;
  uint32_t account = 0;
};

// Empty unless it is a table of a version that this profd knows.
std::optional<TableFileName> ParseTableFileName(std::string_view name);

Result<TablePtr> OpenUnverifiedTable(const std::string& path);
Result<TablePtr> OpenTableFile(const std::string& path);

// Writes and syncs the file, but not its directory.
Status WriteTableFile(Disk& disk, const SymbolTable& table, const std::string& path);

// Atomically, since a pending capture's tables are replaced as they grow.
Status LinkOrCopyTable(Disk& disk, const SymbolTable& table, const std::string& path);

// Whether profd ran out of descriptors or memory, which says nothing about the file.
inline bool IsShortage(const Error& error) {
  return error.system_errno == EMFILE || error.system_errno == ENFILE ||
         error.system_errno == ENOMEM;
}

}  // namespace profd
