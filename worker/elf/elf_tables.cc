#include "worker/elf/elf_tables.h"

#include <elfutils/libdwelf.h>

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/bytes.h"

namespace profd {
namespace {

std::string_view StringAt(std::string_view strings, uint64_t offset) {
  const std::string_view rest = strings.substr(std::min<uint64_t>(offset, strings.size()));
  return rest.substr(0, rest.find('\0'));
}

std::vector<ElfSymbol> ReadSymbols(Elf_Data* data, std::string_view strings) {
  std::vector<ElfSymbol> symbols;
  if (data != nullptr) symbols.reserve(data->d_size / sizeof(Elf64_Sym));
  GElf_Sym entry;
  for (int i = 0; data != nullptr && gelf_getsym(data, i, &entry) != nullptr; ++i) {
    symbols.push_back({entry, StringAt(strings, entry.st_name)});
  }
  return symbols;
}

// A GNU hash table does not state its size: the last symbol ends the highest bucket's chain.
uint64_t CountGnuHashSymbols(std::string_view table, size_t word_size) {
  ByteReader in(table);
  const auto buckets = in.Raw<uint32_t>();
  const auto first_hashed = in.Raw<uint32_t>();
  const auto filter_words = in.Raw<uint32_t>();
  in.Bytes(sizeof(uint32_t) + filter_words * word_size);
  uint64_t last = 0;
  for (uint32_t i = 0; i < buckets && in.ok(); ++i) {
    last = std::max<uint64_t>(last, in.Raw<uint32_t>());
  }
  if (last < first_hashed) return 0;
  in.Bytes((last - first_hashed) * sizeof(uint32_t));
  while (in.ok() && (in.Raw<uint32_t>() & 1) == 0) ++last;
  return in.ok() ? last + 1 : 0;
}

std::vector<ElfSymbol> SymbolsOfDynamicSegment(const ElfFile& file) {
  const auto dynamic =
      std::ranges::find(file.segments(), Elf64_Word{PT_DYNAMIC}, &GElf_Phdr::p_type);
  if (dynamic == file.segments().end()) return {};
  Elf* elf = file.handle();
  Elf_Data* data = elf_getdata_rawchunk(elf, static_cast<int64_t>(dynamic->p_offset),
                                        dynamic->p_filesz, ELF_T_DYN);
  std::map<int64_t, std::string_view> tables;
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(data, i, &entry) != nullptr && entry.d_tag != DT_NULL; ++i) {
    tables[entry.d_tag] = file.BytesAtAddress(entry.d_un.d_ptr, UINT64_MAX);
  }
  if (tables[DT_SYMTAB].empty()) return {};

  const uint64_t count =
      tables.contains(DT_HASH)
          ? ByteReader(tables[DT_HASH]).Raw<std::array<uint32_t, 2>>()[1]
          : CountGnuHashSymbols(tables[DT_GNU_HASH], gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT));
  Elf_Data* symbols =
      elf_getdata_rawchunk(elf, tables[DT_SYMTAB].data() - file.bytes().data(),
                           gelf_fsize(elf, ELF_T_SYM, count, EV_CURRENT), ELF_T_SYM);
  return ReadSymbols(symbols, tables[DT_STRTAB]);
}

}  // namespace

std::string_view SectionContent(const ElfFile& file, std::string_view name) {
  const ElfFile::Section* section = file.FindSection(name);
  return section != nullptr ? file.BytesOf(*section) : std::string_view();
}

std::string_view BuildIdNoteOf(const ElfFile& file) {
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(file.handle(), &id);
  return size > 0 ? std::string_view(static_cast<const char*>(id), size) : std::string_view();
}

std::vector<CodeSegment> CodeSegmentsOf(const ElfFile& file) {
  std::vector<CodeSegment> segments;
  for (const GElf_Phdr& load : file.segments()) {
    if (IsCodeSegment(load) && segments.size() < kMaxCodeSegments) {
      segments.push_back({load.p_vaddr, load.p_offset, load.p_filesz});
    }
  }
  return segments;
}

std::vector<ElfSymbol> SymbolsOf(const ElfFile& file, uint32_t section_type) {
  for (const ElfFile::Section& section : file.sections()) {
    GElf_Shdr strings;
    if (section.header.sh_type == section_type &&
        gelf_getshdr(elf_getscn(file.handle(), section.header.sh_link), &strings) != nullptr) {
      return ReadSymbols(elf_getdata(section.handle, nullptr),
                         file.BytesAtOffset(strings.sh_offset, strings.sh_size));
    }
  }
  if (section_type == SHT_DYNSYM && file.sections().empty()) return SymbolsOfDynamicSegment(file);
  return {};
}

std::vector<ElfRelocation> RelocationsOf(const ElfFile& file) {
  const std::vector<ElfSymbol> symbols = SymbolsOf(file, SHT_DYNSYM);
  std::vector<ElfRelocation> relocations;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.header.sh_type != SHT_RELA || (section.header.sh_flags & SHF_ALLOC) == 0) continue;
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    GElf_Rela entry;
    for (int i = 0; data != nullptr && gelf_getrela(data, i, &entry) != nullptr; ++i) {
      const uint64_t index = GELF_R_SYM(entry.r_info);
      relocations.push_back({entry.r_offset, index < symbols.size() ? symbols[index].name : "",
                             static_cast<uint64_t>(entry.r_addend)});
    }
  }
  return relocations;
}

}  // namespace profd
