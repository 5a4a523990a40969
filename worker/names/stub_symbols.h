// Names for code that has no symbol, worked out from jumps. For the worker only.
#pragma once

#include <string_view>

#include "lib/symbols/table_builder.h"
#include "worker/elf/elf_tables.h"

namespace profd {

inline constexpr std::string_view kPltSuffix = "@plt";

// Adds "name@plt" for x86-64 and AArch64. Call it after the functions are in the list.
void AddPltStubs(const ElfFile& file, SymbolList& list);

// In many kernels' x86-64 vdso, an exported function only jumps to a nameless body. This gives the
// body that name too. Call it after the functions are in the list.
void AddVdsoBodies(const ElfFile& file, SymbolList& list);

}  // namespace profd
