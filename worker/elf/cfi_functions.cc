#include "worker/elf/cfi_functions.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <optional>

#include "lib/base/bytes.h"

namespace profd {
namespace {

constexpr std::string_view kTerminator("\0\0\0\0", 4);
constexpr size_t kShortestEntry = 20;
constexpr size_t kMostReserved = 1 << 19;

struct CommonEntry {
  uint8_t address_encoding = DW_EH_PE_absptr;
  bool has_augmentation_data = false;
  uint64_t code_alignment = 0;
};

std::optional<uint64_t> ReadPointer(ByteReader& reader, uint8_t encoding) {
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      return reader.Raw<uint64_t>();
    case DW_EH_PE_udata4:
      return reader.Raw<uint32_t>();
    case DW_EH_PE_sdata4:
      return reader.Raw<int32_t>();
    default:
      return std::nullopt;
  }
}

uint8_t AddressEncoding(const Dwarf_CIE& cie) {
  ByteReader data(
      {reinterpret_cast<const char*>(cie.augmentation_data), cie.augmentation_data_size});
  for (const char letter : std::string_view(cie.augmentation)) {
    if (letter == 'R') return data.Raw<uint8_t>();
    if (letter == 'L') data.Raw<uint8_t>();
    if (letter == 'P') ReadPointer(data, data.Raw<uint8_t>());
  }
  return DW_EH_PE_absptr;
}

CommonEntry Summarize(const Dwarf_CIE& cie) {
  // Without the "z", nothing says where the program begins after an augmentation.
  const bool sized = cie.augmentation[0] == 'z';
  const bool readable = sized || cie.augmentation[0] == '\0';
  return {AddressEncoding(cie), sized, readable ? cie.code_alignment_factor : 0};
}

struct SearchEntry {
  uint64_t function;
  uint64_t description;  // The address of its entry in .eh_frame.
};

std::vector<SearchEntry> ReadSearchTable(uint64_t address, std::string_view bytes) {
  ByteReader table(bytes);
  const auto [version, frame_encoding, count_encoding, entry_encoding] =
      table.Raw<std::array<uint8_t, 4>>();
  if (version != 1 || entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) return {};
  ReadPointer(table, frame_encoding);
  std::vector<SearchEntry> entries;
  for (uint64_t left = ReadPointer(table, count_encoding).value_or(0); left > 0; --left) {
    const auto [function, description] = table.Raw<std::array<int32_t, 2>>();
    if (!table.ok()) break;
    entries.push_back({address + function, address + description});
  }
  return entries;
}

std::vector<SearchEntry> SearchTableOf(const ElfFile& file) {
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    return ReadSearchTable(segment.p_vaddr, file.BytesAtOffset(segment.p_offset, segment.p_filesz));
  }
  const ElfFile::Section* section = file.FindSection(".eh_frame_hdr");
  if (section == nullptr) return {};
  return ReadSearchTable(section->header.sh_addr, file.BytesOf(*section));
}

// BOLT appends the whole original section to its own entries, after their terminator. So a function
// that it rewrote in place has two entries, and only the search table tells which holds.
void DropSuperseded(const ElfFile& file, const ElfFile::Section& section,
                    const std::vector<Dwarf_Off>& offsets, std::vector<CfiFunction>& functions) {
  boost::unordered_flat_set<Dwarf_Off> listed;
  for (const SearchEntry& entry : SearchTableOf(file)) {
    listed.insert(entry.description - section.header.sh_addr);
  }
  if (listed.empty()) return;
  size_t kept = 0;
  for (size_t i = 0; i < functions.size(); ++i) {
    if (listed.contains(offsets[i])) functions[kept++] = functions[i];
  }
  functions.resize(kept);
}

}  // namespace

// libdw splits a section into entries, but leaves their addresses encoded.
std::vector<CfiFunction> FunctionsInSection(const ElfFile& file, const ElfFile::Section& section) {
  const bool is_eh_frame = section.name == ".eh_frame";
  std::string_view bytes = file.BytesOf(section);
  if (!is_eh_frame) {
    // libdw may have decompressed it.
    const Elf_Data* current = elf_getdata(section.handle, nullptr);
    if (current == nullptr || current->d_buf == nullptr) return {};
    bytes = {static_cast<const char*>(current->d_buf), current->d_size};
  }
  Elf_Data data{.d_buf = const_cast<char*>(bytes.data()), .d_size = bytes.size()};

  std::vector<CfiFunction> functions;
  functions.reserve(std::min(bytes.size() / kShortestEntry, kMostReserved));
  std::vector<Dwarf_Off> offsets;
  boost::unordered_flat_map<Dwarf_Off, CommonEntry> common_entries;
  bool terminated = false;
  bool continued = false;
  for (Dwarf_Off at = 0, next = 0; at < bytes.size(); at = next) {
    if (is_eh_frame && bytes.substr(at).starts_with(kTerminator)) {
      terminated = true;
      next = at + kTerminator.size();
      continue;
    }
    Dwarf_CFI_Entry entry;
    if (dwarf_next_cfi(file.header().e_ident, &data, is_eh_frame, at, &next, &entry) != 0) break;
    continued = terminated;
    if (dwarf_cfi_cie_p(&entry)) {
      common_entries[at] = Summarize(entry.cie);
      continue;
    }
    const auto* field = reinterpret_cast<const char*>(entry.fde.start);
    ByteReader reader({field, reinterpret_cast<const char*>(entry.fde.end)});
    const CommonEntry& common = common_entries[entry.fde.CIE_pointer];
    uint64_t start = ReadPointer(reader, common.address_encoding).value_or(0);
    if (start == 0) continue;  // A function that the linker dropped.
    if ((common.address_encoding & 0x70) == DW_EH_PE_pcrel) {
      start += section.header.sh_addr + (field - bytes.data());
    }
    const uint64_t size = ReadPointer(reader, common.address_encoding).value_or(0);
    if (common.has_augmentation_data) reader.String();
    if (!reader.ok()) continue;
    functions.push_back(
        {start, start + size, entry.fde.CIE_pointer, common.code_alignment, reader.rest()});
    offsets.push_back(at);
  }
  if (continued) DropSuperseded(file, section, offsets, functions);
  return functions;
}

std::vector<CfiFunction> FunctionsInSearchTable(const ElfFile& file) {
  std::vector<CfiFunction> functions;
  for (const SearchEntry& entry : SearchTableOf(file)) {
    functions.push_back({.start = entry.function});
  }
  return functions;
}

std::vector<CfiFunction> FunctionsInEhFrame(const ElfFile& file) {
  const ElfFile::Section* frames = file.FindSection(".eh_frame");
  return frames != nullptr ? FunctionsInSection(file, *frames) : FunctionsInSearchTable(file);
}

}  // namespace profd
