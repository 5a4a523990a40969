// From symbols as their sources give them, unordered and overlapping, to a stored table.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/symbols/table_format.h"

namespace profd {

enum class Binding : uint8_t { kWeak, kLocal, kGlobal };

struct RawSymbol {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string_view name;  // Empty for a function of which only the bounds are known.
  Binding binding = Binding::kGlobal;
  // False for a label, which reaches to the next symbol, and at most to `end`.
  bool sized = true;
};

struct SymbolList {
  SymbolSource source = SymbolSource::kDynamic;
  uint16_t machine = 0;
  std::vector<CodeSegment> segments;
  std::vector<RawSymbol> symbols;
  std::vector<Generation> generations;  // None, or one for each symbol.
  JitState jit;
  std::deque<std::string> storage;  // For names that point nowhere else.

  std::string_view Keep(std::string text) { return storage.emplace_back(std::move(text)); }
};

// Makes the symbols sorted and disjoint. Where two overlap, the later in the list wins.
void FlattenByOrder(std::vector<RawSymbol>& symbols);

// The same, for a linker's symbols: of aliases the one that perf would show is kept, a function
// wins over a label, and an inner function over the one around it.
void FlattenByNesting(std::vector<RawSymbol>& symbols);

// Printable, and cut if it is too long.
std::string StoredName(std::string_view name);

// The symbols must be flat or, with generations, sorted. Each gets its StoredName.
Result<std::string> EncodeTable(const SymbolList& list);

}  // namespace profd
