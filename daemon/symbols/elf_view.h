// An untrusted ELF file, through libelf. For the worker only.
#pragma once

#include <gelf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "symbols/table_format.h"

namespace profd {

// Every string_view that it gives lives as long as it does.
class ElfView {
 public:
  struct Section {
    Elf_Scn* handle = nullptr;
    GElf_Shdr header{};
    std::string_view name;

    bool executable() const { return (header.sh_flags & SHF_EXECINSTR) != 0; }
  };

  struct Symbol {
    GElf_Sym entry{};
    std::string_view name;
  };

  // A word that the dynamic loader fills in.
  struct Relocation {
    uint64_t address = 0;
    std::string_view symbol;  // Empty if the value comes from the addend alone.
    uint64_t addend = 0;
  };

  static Result<ElfView> Open(int fd);
  static Result<ElfView> FromBytes(std::vector<char> bytes);

  uint16_t machine() const { return header_.e_machine; }
  const std::vector<Section>& sections() const { return sections_; }
  const Section* FindSection(std::string_view name) const;
  static std::string_view Content(const Section* section);  // Empty for null.
  std::string_view bytes() const;

  std::string_view BuildId() const;
  std::vector<CodeSegment> CodeSegments() const;

  // Those of SHT_SYMTAB or of SHT_DYNSYM. The latter are found without section headers too.
  std::vector<Symbol> Symbols(uint32_t section_type) const;
  std::vector<Relocation> Relocations() const;

 private:
  static Result<ElfView> Adopt(Elf* elf, std::vector<char> bytes);
  std::vector<GElf_Phdr> Segments(uint32_t type) const;
  std::optional<uint64_t> FileOffsetOf(uint64_t address) const;
  std::vector<Symbol> SymbolsOfDynamicSegment() const;

  std::vector<char> owned_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  GElf_Ehdr header_{};
  std::vector<Section> sections_;  // By index.
};

}  // namespace profd
