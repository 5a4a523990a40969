// The functions that .eh_frame or .debug_frame describes. For the worker only.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/elf/elf_file.h"

namespace profd {

struct CfiFunction {
  uint64_t start = 0;
  uint64_t end = UINT64_MAX;    // If unknown, its rows run on until the next gap.
  uint64_t cie = 0;             // The offset of the entry that gives its first row.
  uint64_t code_alignment = 0;  // 0 if its program is unknown.
  std::string_view program;
};

// In the order of the section, which need not be that of their addresses.
std::vector<CfiFunction> FunctionsInSection(const ElfFile& file, const ElfFile::Section& section);

// For a file that has lost its section headers. Only the starts are known.
std::vector<CfiFunction> FunctionsInSearchTable(const ElfFile& file);

// From the section if there is one, and otherwise from the search table.
std::vector<CfiFunction> FunctionsInEhFrame(const ElfFile& file);

}  // namespace profd
