#include "worker/names/elf_symbols.h"

#include <lzma.h>
#include <zlib.h>

#include <algorithm>
#include <new>
#include <optional>

#include <set>
#include "lib/base/bytes.h"
#include "worker/elf/cfi_functions.h"
#include "worker/names/go_symbols.h"
#include "worker/names/stub_symbols.h"

namespace profd {
namespace {

constexpr size_t kMaxMiniDebugInfo = 256 * kMiB;

struct DebugLink {
  std::string_view name;
  uint32_t checksum = 0;
};

DebugLink ReadDebugLink(const ElfFile& file) {
  const std::string_view content = SectionContent(file, ".gnu_debuglink");
  if (content.size() <= sizeof(uint32_t)) return {};
  return {content.substr(0, content.find('\0')),
          ByteReader(content.substr(content.size() - sizeof(uint32_t))).Raw<uint32_t>()};
}

// A debug file keeps the place and the size of each section of code, though not its content.
bool HasSameCodeSections(const ElfFile& candidate, const ElfFile& file) {
  std::set<std::pair<uint64_t, uint64_t>> places;
  for (Elf_Scn* section = nullptr;
       (section = elf_nextscn(candidate.handle(), section)) != nullptr;) {
    GElf_Shdr header{};
    gelf_getshdr(section, &header);
    places.emplace(header.sh_addr, header.sh_size);
  }
  return std::ranges::all_of(file.sections(), [&](const ElfFile::Section& own) {
    return (own.header.sh_flags & SHF_EXECINSTR) == 0 ||
           places.contains({own.header.sh_addr, own.header.sh_size});
  });
}

Result<ElfFile> OpenMiniDebugInfo(const ElfFile& file) {
  const std::string_view packed = SectionContent(file, ".gnu_debugdata");
  for (size_t size = packed.size() * 16; size > 0 && size <= kMaxMiniDebugInfo; size *= 2) {
    std::vector<char> bytes(size);
    uint64_t memory = kMaxMiniDebugInfo;
    size_t read = 0;
    size_t written = 0;
    const lzma_ret result = lzma_stream_buffer_decode(
        &memory, 0, nullptr, reinterpret_cast<const uint8_t*>(packed.data()), &read, packed.size(),
        reinterpret_cast<uint8_t*>(bytes.data()), &written, bytes.size());
    if (result == LZMA_BUF_ERROR) continue;
    if (result == LZMA_MEM_ERROR) throw std::bad_alloc();
    if (result != LZMA_OK) break;
    bytes.resize(written);
    return ElfFile::FromBytes(std::move(bytes));
  }
  return Error{Code::kNotFound, "it has no usable MiniDebugInfo"};
}

// "memcpy@@GLIBC_2.14" in .symtab is "memcpy" in .dynsym.
std::string_view WithoutVersion(std::string_view name) {
  const size_t at = name.find('@');
  if (at == std::string_view::npos || at == 0 || at + 1 == name.size()) return name;
  const char next = name[at + 1];
  return next == '@' || (next >= 'A' && next <= 'Z') ? name.substr(0, at) : name;
}

Binding BindingOf(const GElf_Sym& entry) {
  switch (GELF_ST_BIND(entry.st_info)) {
    case STB_WEAK:
      return Binding::kWeak;
    case STB_LOCAL:
      return Binding::kLocal;
    default:
      return Binding::kGlobal;
  }
}

std::optional<RawSymbol> AsCode(const ElfFile& file, const ElfSymbol& symbol, bool complete) {
  const GElf_Sym& entry = symbol.entry;
  const int type = GELF_ST_TYPE(entry.st_info);
  if (symbol.name.empty() || entry.st_shndx == SHN_UNDEF) return std::nullopt;
  GElf_Shdr section{};
  gelf_getshdr(elf_getscn(file.handle(), entry.st_shndx), &section);
  const bool in_code = (section.sh_flags & SHF_EXECINSTR) != 0;
  // "$x" and ".L12" are an assembler's notes to itself.
  const bool label =
      type == STT_NOTYPE && in_code && symbol.name[0] != '$' && !symbol.name.starts_with(".L");
  if (type != STT_FUNC && type != STT_GNU_IFUNC && !label) return std::nullopt;

  const uint64_t thumb_bit = file.header().e_machine == EM_ARM ? 1 : 0;
  RawSymbol code{entry.st_value & ~thumb_bit, 0, WithoutVersion(symbol.name), BindingOf(entry)};
  code.end = code.start + entry.st_size;
  if (entry.st_size == 0) {
    // Where symbols are missing, it would lend its name to the nameless functions after it.
    if (!complete || !in_code) return std::nullopt;
    code.sized = false;
    code.end = section.sh_addr + section.sh_size;
  }
  return code.end > code.start ? std::optional(code) : std::nullopt;
}

// Returns whether there were any.
bool AddFunctions(const ElfFile& file, uint32_t section_type, SymbolList& list) {
  const size_t before = list.symbols.size();
  const std::vector<ElfSymbol> symbols = SymbolsOf(file, section_type);
  // `strip --discard-all` leaves a .symtab without the static functions.
  const bool complete =
      section_type == SHT_SYMTAB && std::ranges::any_of(symbols, [](const ElfSymbol& symbol) {
        return symbol.entry.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC);
      });
  list.symbols.reserve(before + symbols.size());  // Growing in steps touches twice the memory.
  for (const ElfSymbol& symbol : symbols) {
    if (const auto code = AsCode(file, symbol, complete)) list.symbols.push_back(*code);
  }
  return list.symbols.size() > before;
}

// Gives the code that has no name the bounds of its functions. The list must be flat, and stays so.
void AddNamelessFunctions(const ElfFile& file, SymbolList& list) {
  std::vector<CfiFunction> functions = FunctionsInEhFrame(file);
  std::ranges::sort(functions, {}, &CfiFunction::start);
  std::vector<RawSymbol> all;
  for (auto function = functions.begin(); function != functions.end(); ++function) {
    const auto segment = std::ranges::find_if(
        list.segments, [&](const CodeSegment& code) { return code.Contains(function->start); });
    if (segment == list.segments.end()) continue;
    uint64_t end = std::min(function->end, segment->address + segment->size);
    if (function + 1 != functions.end()) end = std::min(end, (function + 1)->start);
    const auto next =
        std::ranges::upper_bound(list.symbols, function->start, {}, &RawSymbol::start);
    const bool named = next != list.symbols.begin() && (next - 1)->end >= end;
    if (!named && end > function->start) all.push_back({function->start, end});
  }
  if (all.empty()) return;
  all.insert(all.end(), list.symbols.begin(), list.symbols.end());
  FlattenByOrder(all);
  list.symbols = std::move(all);
}

}  // namespace

std::string_view DebugLinkOf(const ElfFile& file) { return ReadDebugLink(file).name; }

bool IsDebugFileOf(const ElfFile& candidate, const ElfFile& file) {
  if (!HasSameCodeSections(candidate, file)) return false;
  if (!BuildIdNoteOf(file).empty()) return BuildIdNoteOf(candidate) == BuildIdNoteOf(file);
  const DebugLink link = ReadDebugLink(file);
  const std::string_view bytes = candidate.bytes();
  return !link.name.empty() &&
         crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) == link.checksum;
}

Result<ElfSymbols> ReadElfSymbols(int fd, std::span<const int> debug_candidates) {
  ElfSymbols result;
  SymbolList& list = result.list;
  PROFD_ASSIGN(ElfFile opened, ElfFile::Open(fd));
  const ElfFile& file = result.files.emplace_back(std::move(opened));
  result.debug_link = ReadDebugLink(file).name;
  list.machine = file.header().e_machine;
  list.segments = CodeSegmentsOf(file);

  const auto add = [&](ElfFile other) {
    return AddFunctions(result.files.emplace_back(std::move(other)), SHT_SYMTAB, list);
  };
  AddFunctions(file, SHT_DYNSYM, list);
  if (AddFunctions(file, SHT_SYMTAB, list)) list.source = SymbolSource::kSymtab;
  for (const int candidate : debug_candidates) {
    Result<ElfFile> debug = ElfFile::Open(candidate);
    if (debug.ok() && IsDebugFileOf(*debug, file) && add(*std::move(debug))) {
      list.source = SymbolSource::kDebugFile;
      break;
    }
  }
  if (list.source < SymbolSource::kSymtab) {
    if (Result<ElfFile> mini = OpenMiniDebugInfo(file); mini.ok() && add(*std::move(mini))) {
      list.source = SymbolSource::kMiniDebugInfo;
    }
    if (AddGoFunctions(file, list)) list.source = SymbolSource::kGo;
  }
  AddVdsoBodies(file, list);
  AddPltStubs(file, list);

  std::erase_if(list.symbols, [&](const RawSymbol& symbol) {
    return std::ranges::none_of(
        list.segments, [&](const CodeSegment& segment) { return segment.Contains(symbol.start); });
  });
  FlattenByNesting(list.symbols);
  AddNamelessFunctions(file, list);
  return result;
}

}  // namespace profd
