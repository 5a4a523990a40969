// Small tables for tests.
#pragma once

#include <string>
#include <vector>

#include "support/check.h"
#include "symbols/symbol_tasks.h"
#include "symbols/table_builder.h"

namespace profd::test {

inline TablePtr TableOf(const SymbolList& list) {
  return Must(TableFromBytes(Must(EncodeTable(list))));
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
