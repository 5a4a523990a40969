// The little that profctl needs to know of an ELF file. Anyone may have written the file, so only
// its headers and notes are parsed, within small bounds.
#pragma once

#include <elf.h>
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace profd::client {

struct ElfOutline {
  std::string build_id;  // In hex; empty if it has none.
  std::vector<std::string> sections;
  std::vector<Elf64_Shdr> section_headers;
  std::vector<Elf64_Phdr> segments;

  bool Has(std::string_view section) const { return std::ranges::count(sections, section) > 0; }
};

// Nothing unless it is a 64-bit ELF file with sections.
std::optional<ElfOutline> ReadElfOutline(int fd);

// In hex, as a summary has it for a binary. Empty for a file without an outline.
std::string DigestOf(int fd);

}  // namespace profd::client
