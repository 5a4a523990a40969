#include "worker/names/dwarf_lines.h"

#include <dwarf.h>
#include <zstd.h>

#include <algorithm>
#include <filesystem>

#include "worker/names/demangle.h"

namespace profd {
namespace {

constexpr uint32_t kZstdCompression = 2;
constexpr int kDeepestScope = 256;

// Each sampled address of one unit, with the functions inlined there, outermost first.
using Scopes = std::map<uint64_t, std::vector<Dwarf_Die>>;

// A linker leaves the ranges of the code that it drops at address 0 or 1.
bool WasDropped(Dwarf_Addr start) { return start <= 1; }

template <typename Visit>
void ForEachRange(Dwarf_Die& die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) visit(start, end);
}

const char* Text(Dwarf_Die& die, unsigned attribute) {
  Dwarf_Attribute value;
  return dwarf_formstring(dwarf_attr_integrate(&die, attribute, &value));
}

std::optional<Dwarf_Word> Number(Dwarf_Die& die, unsigned attribute) {
  Dwarf_Attribute value;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&die, attribute, &value), &number) != 0) return std::nullopt;
  return number;
}

std::string FunctionName(Dwarf_Die& die) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    if (const char* name = Text(die, attribute)) return Demangle(name).value_or(name);
  }
  const char* name = Text(die, DW_AT_name);
  return name != nullptr ? name : "[inlined]";
}

// One walk for all of a unit's addresses, where libdw's own look-up would make one for each.
void FindInlined(Dwarf_Die& parent, int depth, Scopes& scopes) {
  Dwarf_Die die;
  if (depth == kDeepestScope || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    const bool inlined = tag == DW_TAG_inlined_subroutine;
    const bool is_code = inlined || tag == DW_TAG_subprogram;
    bool sampled = false;
    if (is_code) {
      ForEachRange(die, [&](Dwarf_Addr start, Dwarf_Addr end) {
        if (WasDropped(start)) return;
        for (auto at = scopes.lower_bound(start); at != scopes.end() && at->first < end; ++at) {
          sampled = true;
          // Identical functions may have been folded into one.
          if (!inlined) at->second.clear();
          if (inlined && at->second.size() < LineTable::kMostInlined) at->second.push_back(die);
        }
      });
    }
    // A function's local classes and lambdas lie inside it, and their code elsewhere.
    if (sampled || !inlined) FindInlined(die, depth + 1, scopes);
  } while (dwarf_siblingof(&die, &die) == 0);
}

class UnitReader {
 public:
  explicit UnitReader(Dwarf_Die unit) : unit_(unit) {
    const char* folder = Text(unit_, DW_AT_comp_dir);
    folder_ = folder != nullptr ? folder : "";
    dwarf_getsrcfiles(&unit_, &files_, nullptr);
  }

  // Innermost first. Valid while this is.
  std::vector<SourceFrame> FramesAt(uint64_t address, std::vector<Dwarf_Die>& inlined) {
    Dwarf_Line* row = dwarf_getsrc_die(&unit_, address);
    int line = 0;
    if (row == nullptr || dwarf_lineno(row, &line) != 0) return {};
    std::vector<SourceFrame> frames = {
        {"", PathOf(dwarf_linesrc(row, nullptr, nullptr)), static_cast<uint32_t>(line)}};
    for (auto call = inlined.rbegin(); call != inlined.rend(); ++call) {
      frames.back().function = names_.emplace_back(FunctionName(*call));
      const std::optional<Dwarf_Word> file = Number(*call, DW_AT_call_file);
      frames.push_back({"", PathOf(file ? dwarf_filesrc(files_, *file, nullptr, nullptr) : nullptr),
                        static_cast<uint32_t>(Number(*call, DW_AT_call_line).value_or(0))});
    }
    return frames;
  }

 private:
  std::string_view PathOf(const char* name) {
    if (name == nullptr) return "";
    const auto [path, added] = paths_.try_emplace(name);
    // libdw has put the unit's folder before some names already, and that may be relative too.
    const bool placed = std::string_view(name).starts_with(folder_ + "/");
    if (added) {
      path->second = (std::filesystem::path(placed ? "" : folder_) / name).lexically_normal();
    }
    return path->second;
  }

  Dwarf_Die unit_;
  std::string folder_;
  Dwarf_Files* files_ = nullptr;
  std::map<const char*, std::string> paths_;
  std::deque<std::string> names_;
};

}  // namespace

// libdw unpacks only zlib before version 0.189. This changes our own copy of the headers.
void DwarfFile::UnpackZstd(const ElfFile& file) {
  for (ElfFile::Section section : file.sections()) {
    GElf_Chdr packing;
    if (!section.name.starts_with(".debug_") || gelf_getchdr(section.handle, &packing) == nullptr ||
        packing.ch_type != kZstdCompression) {
      continue;
    }
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    const std::string_view packed = file.BytesAtOffset(
        section.header.sh_offset + gelf_fsize(file.handle(), ELF_T_CHDR, 1, EV_CURRENT),
        section.header.sh_size - gelf_fsize(file.handle(), ELF_T_CHDR, 1, EV_CURRENT));
    std::string& bytes = unpacked_.emplace_back(packing.ch_size, '\0');
    if (ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size()) != bytes.size()) {
      continue;
    }
    data->d_buf = bytes.data();
    data->d_size = section.header.sh_size = bytes.size();
    data->d_type = ELF_T_BYTE;
    section.header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    gelf_update_shdr(section.handle, &section.header);
  }
}

std::unique_ptr<DwarfFile> DwarfFile::Open(const ElfFile& file) {
  // libdw would unpack these too, and they are among the largest.
  for (ElfFile::Section section : file.sections()) {
    if (section.name.starts_with(".debug_loc") || section.name.starts_with(".debug_mac")) {
      section.header.sh_type = SHT_NOBITS;
      section.header.sh_flags = 0;
      gelf_update_shdr(section.handle, &section.header);
    }
  }
  auto opened = std::make_unique<DwarfFile>();
  opened->UnpackZstd(file);
  opened->dwarf_ = dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr);
  return opened->dwarf_ != nullptr ? std::move(opened) : nullptr;
}

// By the units' own ranges, since clang writes no .debug_aranges.
LineTable DwarfFile::LinesAt(const std::map<uint64_t, uint64_t>& offsets) const {
  LineTable table;
  std::map<uint64_t, uint64_t> left = offsets;
  Dwarf_Die unit;
  for (Dwarf_CU* position = nullptr;
       !left.empty() &&
       dwarf_get_units(dwarf_, position, &position, nullptr, nullptr, &unit, nullptr) == 0;) {
    Scopes scopes;
    uint64_t dropped_end = 0;
    ForEachRange(unit, [&](Dwarf_Addr start, Dwarf_Addr end) {
      if (WasDropped(start)) {
        dropped_end = std::max(dropped_end, end);
        return;
      }
      for (auto at = left.lower_bound(start); at != left.end() && at->first < end; ++at) {
        scopes.try_emplace(at->first);
      }
    });
    // There the rows of dropped code lie among the true ones.
    scopes.erase(scopes.begin(), scopes.lower_bound(dropped_end));
    if (scopes.empty()) continue;
    FindInlined(unit, 0, scopes);
    UnitReader reader(unit);
    for (auto& [address, inlined] : scopes) {
      const std::vector<SourceFrame> frames = reader.FramesAt(address, inlined);
      if (!frames.empty()) table.Add(left.extract(address).mapped(), frames);
    }
  }
  return table;
}

}  // namespace profd
