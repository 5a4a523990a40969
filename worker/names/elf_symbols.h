// The functions of a program or library, from every source that it has. For the worker only.
#pragma once

#include <deque>
#include <span>
#include <string>

#include "lib/symbols/table_builder.h"
#include "worker/elf/elf_tables.h"

namespace profd {

struct ElfSymbols {
  SymbolList list;            // Flat, and still mangled.
  std::string debug_link;     // The name that the file gives its debug file, if any.
  std::deque<ElfFile> files;  // What the names point into.
};

std::string_view DebugLinkOf(const ElfFile& file);
bool IsDebugFileOf(const ElfFile& candidate, const ElfFile& file);

// Of `debug_candidates`, the first that belongs to the file is used.
Result<ElfSymbols> ReadElfSymbols(int fd, std::span<const int> debug_candidates = {});

}  // namespace profd
