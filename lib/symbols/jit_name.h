// Which of the functions that a runtime has put at an address was there at a moment.
#pragma once

#include <cstdint>
#include <string>

#include "lib/symbols/symbol_table.h"

namespace profd {

struct JitName {
  enum class Verdict : uint8_t {
    kUnlisted,  // The runtime has named nothing there.
    kInDoubt,   // It has, but nothing that is sure to have been there at that moment.
    kUndated,   // The name is from a map of another time, and nothing speaks against it.
    kDated,
    kLost,  // The names of that time were dropped, or cannot be read.
  };

  Verdict verdict = Verdict::kUnlisted;
  SymbolTable::Function function;  // Empty without a name.
  bool map_misleads = false;       // The perf map has given the address to other code too.
  // The answer is the same for these addresses and these times.
  uint64_t same_from = 0;
  uint64_t same_until = UINT64_MAX;
  Nanos from = 0;
  Nanos until = kNever;
  uint64_t searched = 0;  // Blocks of the table.
};

// At `checked`, the runtime's files were seen to have nothing that the table lacks.
JitName NameJitCode(const SymbolTable& table, uint64_t address, Nanos time, Nanos checked = 0);

}  // namespace profd
