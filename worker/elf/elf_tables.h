// The tables of an untrusted ELF file that lead to names. For the worker only.
// Every string_view lives as long as the file.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lib/symbols/table_format.h"
#include "worker/elf/elf_file.h"

namespace profd {

struct ElfSymbol {
  GElf_Sym entry{};
  std::string_view name;
};

// A word that the dynamic loader fills in.
struct ElfRelocation {
  uint64_t address = 0;
  std::string_view symbol;  // Empty if the value comes from the addend alone.
  uint64_t addend = 0;
};

// Empty if there is no such section.
std::string_view SectionContent(const ElfFile& file, std::string_view name);

std::string_view BuildIdNoteOf(const ElfFile& file);
std::vector<CodeSegment> CodeSegmentsOf(const ElfFile& file);

// Those of SHT_SYMTAB or of SHT_DYNSYM. The latter are found without section headers too.
std::vector<ElfSymbol> SymbolsOf(const ElfFile& file, uint32_t section_type);
std::vector<ElfRelocation> RelocationsOf(const ElfFile& file);

}  // namespace profd
