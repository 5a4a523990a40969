// Unwind rules from .eh_frame and .debug_frame. libdw runs the CFI programs, and an architecture
// reduces each row to a rule. For the worker only.
#pragma once

#include <elfutils/libdw.h>

#include "worker/elf/cfi_functions.h"
#include "worker/elf/rule_map.h"

namespace profd {

// Where a row says that the caller's value of a register is.
struct Location {
  enum Where { kUndefined, kUnchanged, kIsCfa, kAtCfa, kAtRegister, kInRegister, kOther };
  Where where = kOther;
  int64_t number = 0;  // An offset, or the register that it is in.
  int base = 0;        // For kAtRegister.
};

Location Locate(Dwarf_Frame* frame, int column);

using RowReducer = PackedRule (*)(Dwarf_Frame* frame, int return_column, bool is_signal);

// `functions` are the result of FunctionsInEhFrame.
void AddEhFrameRules(const ElfFile& file, std::vector<CfiFunction> functions, RowReducer reduce,
                     RuleMap& map);
void AddDebugFrameRules(const ElfFile& file, RowReducer reduce, RuleMap& map);

}  // namespace profd
