// Go's own table of functions, which stripping leaves because the runtime needs it. For the worker.
#pragma once

#include "symbols/elf_tables.h"
#include "symbols/table_builder.h"

namespace profd {

// Reads the tables of Go 1.2 and later. Returns whether the file has one.
bool AddGoFunctions(const ElfFile& file, SymbolList& list);

}  // namespace profd
