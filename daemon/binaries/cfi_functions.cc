#include "binaries/cfi_functions.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>

#include "base/bytes.h"

namespace profd {
namespace {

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

}  // namespace

// libdw splits a section into entries, but leaves their addresses encoded.
std::vector<CfiFunction> FunctionsInSection(const ElfFile& file, const ElfFile::Section& section) {
  std::vector<CfiFunction> functions;
  Elf_Data* data = elf_getdata(section.handle, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return functions;
  functions.reserve(std::min(data->d_size / kShortestEntry, kMostReserved));
  boost::unordered_flat_map<Dwarf_Off, CommonEntry> common_entries;
  const bool is_eh_frame = section.name == ".eh_frame";
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_next_cfi(file.header().e_ident, data, is_eh_frame, at, &next, &entry) == 0;
       at = next) {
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
      start += section.header.sh_addr + (field - static_cast<const char*>(data->d_buf));
    }
    const uint64_t size = ReadPointer(reader, common.address_encoding).value_or(0);
    if (common.has_augmentation_data) reader.String();
    if (!reader.ok()) continue;
    functions.push_back(
        {start, start + size, entry.fde.CIE_pointer, common.code_alignment, reader.rest()});
  }
  return functions;
}

std::vector<CfiFunction> FunctionsInSearchTable(const ElfFile& file) {
  std::vector<CfiFunction> functions;
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    ByteReader table(file.BytesAtOffset(segment.p_offset, segment.p_filesz));
    const auto [version, frame_encoding, count_encoding, entry_encoding] =
        table.Raw<std::array<uint8_t, 4>>();
    if (version != 1 || entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) continue;
    ReadPointer(table, frame_encoding);
    for (uint64_t left = ReadPointer(table, count_encoding).value_or(0); left > 0 && !table.empty();
         --left) {
      functions.push_back({.start = segment.p_vaddr + table.Raw<std::array<int32_t, 2>>()[0]});
    }
  }
  return functions;
}

}  // namespace profd
