#include "symbols/elf_view.h"

#include <elfutils/libdwelf.h>

#include <algorithm>
#include <map>

#include "base/bytes.h"

namespace profd {
namespace {

std::string_view From(std::string_view bytes, uint64_t offset) {
  return offset < bytes.size() ? bytes.substr(offset) : std::string_view();
}

std::string_view StringAt(std::string_view strings, uint64_t offset) {
  const std::string_view rest = From(strings, offset);
  return rest.substr(0, rest.find('\0'));
}

std::vector<ElfView::Symbol> ReadSymbols(Elf_Data* data, std::string_view strings) {
  std::vector<ElfView::Symbol> symbols;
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

}  // namespace

Result<ElfView> ElfView::Open(int fd) {
  elf_version(EV_CURRENT);
  return Adopt(elf_begin(fd, ELF_C_READ_MMAP, nullptr), {});
}

Result<ElfView> ElfView::FromBytes(std::vector<char> bytes) {
  elf_version(EV_CURRENT);
  Elf* elf = elf_memory(bytes.data(), bytes.size());
  return Adopt(elf, std::move(bytes));
}

Result<ElfView> ElfView::Adopt(Elf* elf, std::vector<char> bytes) {
  ElfView view;
  view.owned_ = std::move(bytes);
  view.elf_.reset(elf);
  if (elf == nullptr || gelf_getehdr(elf, &view.header_) == nullptr) {
    return Error{Code::kInvalidArgument, "it is not an ELF file"};
  }
  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  view.sections_.emplace_back();
  for (Elf_Scn* handle = nullptr; (handle = elf_nextscn(elf, handle)) != nullptr;) {
    Section& section = view.sections_.emplace_back(Section{handle});
    if (gelf_getshdr(handle, &section.header) == nullptr) continue;
    if (const char* name = elf_strptr(elf, names, section.header.sh_name)) section.name = name;
  }
  return view;
}

const ElfView::Section* ElfView::FindSection(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found != sections_.end() ? &*found : nullptr;
}

std::string_view ElfView::Content(const Section* section) {
  const Elf_Data* data = section != nullptr ? elf_rawdata(section->handle, nullptr) : nullptr;
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

std::string_view ElfView::bytes() const {
  size_t size = 0;
  const char* data = elf_rawfile(elf_.get(), &size);
  return data != nullptr ? std::string_view(data, size) : std::string_view();
}

std::string_view ElfView::BuildId() const {
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_.get(), &id);
  return size > 0 ? std::string_view(static_cast<const char*>(id), size) : std::string_view();
}

std::vector<CodeSegment> ElfView::CodeSegments() const {
  std::vector<CodeSegment> segments;
  for (const GElf_Phdr& load : Segments(PT_LOAD)) {
    if ((load.p_flags & PF_X) != 0 && segments.size() < kMaxCodeSegments) {
      segments.push_back({load.p_vaddr, load.p_offset, load.p_filesz});
    }
  }
  return segments;
}

std::vector<ElfView::Symbol> ElfView::Symbols(uint32_t section_type) const {
  for (const Section& section : sections_) {
    if (section.header.sh_type != section_type || section.header.sh_link >= sections_.size()) {
      continue;
    }
    return ReadSymbols(elf_getdata(section.handle, nullptr),
                       Content(&sections_[section.header.sh_link]));
  }
  if (section_type == SHT_DYNSYM && sections_.size() == 1) return SymbolsOfDynamicSegment();
  return {};
}

std::vector<ElfView::Relocation> ElfView::Relocations() const {
  const std::vector<Symbol> symbols = Symbols(SHT_DYNSYM);
  std::vector<Relocation> relocations;
  for (const Section& section : sections_) {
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

std::vector<GElf_Phdr> ElfView::Segments(uint32_t type) const {
  std::vector<GElf_Phdr> segments;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == type) segments.push_back(segment);
  }
  return segments;
}

std::optional<uint64_t> ElfView::FileOffsetOf(uint64_t address) const {
  for (const GElf_Phdr& load : Segments(PT_LOAD)) {
    if (address - load.p_vaddr < load.p_filesz) return address - load.p_vaddr + load.p_offset;
  }
  return std::nullopt;
}

std::vector<ElfView::Symbol> ElfView::SymbolsOfDynamicSegment() const {
  const std::vector<GElf_Phdr> dynamic = Segments(PT_DYNAMIC);
  if (dynamic.empty()) return {};
  Elf_Data* data = elf_getdata_rawchunk(elf_.get(), static_cast<int64_t>(dynamic[0].p_offset),
                                        dynamic[0].p_filesz, ELF_T_DYN);
  std::map<int64_t, uint64_t> offsets;
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(data, i, &entry) != nullptr && entry.d_tag != DT_NULL; ++i) {
    if (const auto offset = FileOffsetOf(entry.d_un.d_ptr)) offsets[entry.d_tag] = *offset;
  }
  if (!offsets.contains(DT_SYMTAB) || !offsets.contains(DT_STRTAB)) return {};

  uint64_t count = 0;
  if (offsets.contains(DT_HASH)) {
    count = ByteReader(From(bytes(), offsets[DT_HASH] + sizeof(uint32_t))).Raw<uint32_t>();
  } else if (offsets.contains(DT_GNU_HASH)) {
    count = CountGnuHashSymbols(From(bytes(), offsets[DT_GNU_HASH]),
                                gelf_fsize(elf_.get(), ELF_T_ADDR, 1, EV_CURRENT));
  }
  Elf_Data* symbols =
      elf_getdata_rawchunk(elf_.get(), static_cast<int64_t>(offsets[DT_SYMTAB]),
                           gelf_fsize(elf_.get(), ELF_T_SYM, count, EV_CURRENT), ELF_T_SYM);
  return ReadSymbols(symbols, From(bytes(), offsets[DT_STRTAB]));
}

}  // namespace profd
