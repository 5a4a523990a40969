// Small tables for tests.
#pragma once

#include <string>
#include <vector>

#include <algorithm>
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/keep/symbols/symbol_tasks.h"
#include "lib/symbols/table_builder.h"
#include "lib/symbols/table_key.h"
#include "support/check.h"

namespace profd::test {

inline TablePtr TableOf(const SymbolList& list) {
  return Must(TableFromBytes(Must(EncodeTable(list))));
}

inline std::optional<std::string> NameOf(const std::optional<SymbolTable::Function>& function) {
  return function && !function->name.empty() ? std::optional(function->name) : std::nullopt;
}

inline std::optional<std::string> NameAt(const TablePtr& table, uint64_t address) {
  return NameOf(Must(table->FunctionAt(address)));
}

inline bool Warns(const SymbolUsage& usage, std::string_view word) {
  return std::ranges::any_of(usage.warnings, [&](const std::string& warning) {
    return warning.find(word) != std::string::npos;
  });
}

// As format version 1 has it, without a digest.
inline std::string KeyOfId(const std::string& build_id) {
  return BinaryKey({.build_id = build_id});
}

// `count` functions of 16 bytes, 32 bytes apart from 0x1000, named PREFIX0 and so on.
inline TablePtr NumberedTable(size_t count, const std::string& prefix = "f") {
  SymbolList list{.segments = {{0x1000, 0x200, count * 32}}};
  for (size_t i = 0; i < count; ++i) {
    list.symbols.push_back(
        {0x1000 + i * 32, 0x1010 + i * 32, list.Keep(prefix + std::to_string(i))});
  }
  return TableOf(list);
}

}  // namespace profd::test
