// Go's own table of functions, which stripping leaves because the runtime needs it. For the worker.
#pragma once

#include "lib/symbols/table_builder.h"
#include "worker/elf/elf_tables.h"

namespace profd {

// Reads the tables of Go 1.2 and later. Returns whether the file has one.
bool AddGoFunctions(const ElfFile& file, SymbolList& list);

}  // namespace profd
