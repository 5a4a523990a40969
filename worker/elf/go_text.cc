#include "worker/elf/go_text.h"

#include "lib/base/bytes.h"

namespace profd {
namespace {

// In runtime.pcHeader, after 8 bytes.
constexpr uint64_t kHeaderTextWord = 2;
// In runtime.moduledata, which begins with a pointer to that header.
constexpr uint64_t kLowestPcWord = 20;
constexpr uint64_t kHighestPcWord = 21;
constexpr uint64_t kModuleTextWord = 22;

// A position-independent file may hold a pointer only as a relocation.
uint64_t PointerAt(const ElfFile& file, uint64_t address, size_t word_size) {
  ByteReader in(file.BytesAtAddress(address, word_size));
  const uint64_t stored = word_size == sizeof(uint32_t) ? in.Raw<uint32_t>() : in.Raw<uint64_t>();
  if (stored != 0) return stored;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.header.sh_type != SHT_RELA || (section.header.sh_flags & SHF_ALLOC) == 0) continue;
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    GElf_Rela entry;
    for (int i = 0; data != nullptr && gelf_getrela(data, i, &entry) != nullptr; ++i) {
      if (entry.r_offset == address && GELF_R_SYM(entry.r_info) == 0) return entry.r_addend;
    }
  }
  return 0;
}

}  // namespace

std::optional<uint64_t> FindGoText(const ElfFile& file, uint64_t table, size_t word_size) {
  if (const uint64_t text = PointerAt(file, table + 8 + kHeaderTextWord * word_size, word_size)) {
    return text;
  }
  // Go 1.26 leaves the header's word empty, and gives the module's data a section.
  const ElfFile::Section* module = file.FindSection(".go.module");
  if (module == nullptr) return std::nullopt;
  const auto word = [&](uint64_t index) {
    return PointerAt(file, module->header.sh_addr + index * word_size, word_size);
  };
  // The layout is the runtime's own affair. If it changes, no names are better than shifted ones.
  const uint64_t text = word(kModuleTextWord);
  const uint64_t lowest = word(kLowestPcWord);
  const bool as_known =
      word(0) == table && text != 0 && text <= lowest && lowest < word(kHighestPcWord);
  return as_known ? std::optional(text) : std::nullopt;
}

}  // namespace profd
