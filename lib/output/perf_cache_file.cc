#include "lib/output/perf_cache_file.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/base/machine.h"

namespace profd {
namespace {

using namespace std::string_view_literals;
using Symbol = SymbolTable::Symbol;

constexpr auto kSectionNames =
    "\0.note.gnu.build-id\0.dynsym\0.symtab\0.strtab\0.shstrtab\0.text\0.profd.partial\0"sv;
enum Section : uint16_t { kNote = 1, kDynsym, kSymtab, kStrtab, kShstrtab, kFirstText };

Status WriteIfLarge(std::string& pending, Sink& sink) {
  return pending.size() < 64 * kKiB ? Status() : sink.Write(std::exchange(pending, {}));
}

void PadTo(size_t alignment, std::string& bytes) {
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
}

std::string BuildIdNote(std::string_view build_id) {
  std::string note;
  PutRaw(note, Elf64_Nhdr{4, static_cast<uint32_t>(build_id.size()), NT_GNU_BUILD_ID});
  note.append("GNU\0"sv).append(build_id);
  PadTo(4, note);
  return note;
}

uint32_t NameOffset(std::string_view name) {
  return kSectionNames.find(std::string(1, '\0').append(name)) + 1;
}

// All that precedes the second entry of .symtab. The rest of it, and then .strtab, follow.
std::string ElfPrefix(const SymbolTable& table, std::string_view build_id, uint64_t names_bytes) {
  const std::vector<CodeSegment>& segments = table.segments();
  const auto program_headers = static_cast<uint16_t>(segments.size() + 1);
  const bool partial = table.header().source < SymbolSource::kGo;
  const auto sections = static_cast<uint16_t>(kFirstText + segments.size() + (partial ? 1 : 0));
  const std::string note = BuildIdNote(build_id);
  const uint64_t sections_at = sizeof(Elf64_Ehdr) + program_headers * sizeof(Elf64_Phdr);
  const uint64_t note_at = sections_at + sections * sizeof(Elf64_Shdr);
  std::string body = note + std::string(kSectionNames);
  PadTo(8, body);
  const uint64_t symtab_at = note_at + body.size() + sizeof(Elf64_Sym);
  const uint64_t symtab_size = (uint64_t{table.details().named} + 1) * sizeof(Elf64_Sym);

  std::string out;
  PutRaw(out,
         Elf64_Ehdr{
             .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
             .e_type = ET_DYN,
             .e_machine = table.header().machine != 0 ? table.header().machine : kHostMachine,
             .e_version = EV_CURRENT,
             .e_phoff = sizeof(Elf64_Ehdr),
             .e_shoff = sections_at,
             .e_ehsize = sizeof(Elf64_Ehdr),
             .e_phentsize = sizeof(Elf64_Phdr),
             .e_phnum = program_headers,
             .e_shentsize = sizeof(Elf64_Shdr),
             .e_shnum = sections,
             .e_shstrndx = kShstrtab});
  for (const CodeSegment& code : segments) {
    PutRaw(out, Elf64_Phdr{PT_LOAD, PF_R | PF_X, code.file_offset, code.address, code.address, 0,
                           code.size, 1});
  }
  PutRaw(out, Elf64_Phdr{PT_NOTE, PF_R, note_at, 0, 0, note.size(), note.size(), 4});

  PutRaw(out, Elf64_Shdr{});
  PutRaw(out,
         Elf64_Shdr{NameOffset(".note"), SHT_NOTE, SHF_ALLOC, 0, note_at, note.size(), 0, 0, 4});
  // It is empty, but without one perf would take the sections from some other file.
  PutRaw(out, Elf64_Shdr{NameOffset(".dynsym"), SHT_DYNSYM, 0, 0, symtab_at - sizeof(Elf64_Sym),
                         sizeof(Elf64_Sym), kStrtab, 1, 8, sizeof(Elf64_Sym)});
  PutRaw(out, Elf64_Shdr{NameOffset(".symtab"), SHT_SYMTAB, 0, 0, symtab_at, symtab_size, kStrtab,
                         1, 8, sizeof(Elf64_Sym)});
  PutRaw(out, Elf64_Shdr{NameOffset(".strtab"), SHT_STRTAB, 0, 0, symtab_at + symtab_size,
                         names_bytes, 0, 0, 1});
  PutRaw(out, Elf64_Shdr{NameOffset(".shstrtab"), SHT_STRTAB, 0, 0, note_at + note.size(),
                         kSectionNames.size(), 0, 0, 1});
  for (const CodeSegment& code : segments) {
    PutRaw(out, Elf64_Shdr{NameOffset(".text"), SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, code.address,
                           code.file_offset, code.size, 0, 0, 1});
  }
  if (partial) PutRaw(out, Elf64_Shdr{NameOffset(kPartialSection), SHT_PROGBITS, 0, 0, note_at});
  out += body;
  PutRaw(out, Elf64_Sym{});
  PutRaw(out, Elf64_Sym{});
  return out;
}

uint16_t SectionOf(const SymbolTable& table, uint64_t address) {
  const std::vector<CodeSegment>& segments = table.segments();
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].Contains(address)) return kFirstText + i;
  }
  return SHN_UNDEF;
}

class CountingSink final : public Sink {
 public:
  Status Write(std::string_view bytes) override {
    bytes_ += bytes.size();
    return {};
  }
  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_ = 0;
};

Status WriteKallsymsLines(const SymbolTable& kernel, std::span<const ModuleTable> modules,
                          Sink& sink) {
  std::string pending;
  const auto lines = [&](const SymbolTable& table, std::string_view suffix) {
    return table.ForEach([&](const Symbol& symbol) {
      fmt::format_to(std::back_inserter(pending), "{:016x} T {}{}\n", symbol.address, symbol.name,
                     suffix);
      return WriteIfLarge(pending, sink);
    });
  };
  // perf relocates by this one.
  for (const CodeSegment& text : kernel.segments()) {
    pending +=
        fmt::format("{:016x} T {}\n", text.address, KernelStartSymbol(kernel.header().machine));
  }
  PROFD_TRY(lines(kernel, ""));
  for (const CodeSegment& text : kernel.segments()) {
    pending += fmt::format("{:016x} T _etext\n", text.address + text.size);
  }
  for (const ModuleTable& module : modules) PROFD_TRY(lines(*module.table, "\t" + module.name));
  return sink.Write(pending);
}

}  // namespace

Status WriteSymbolElf(const SymbolTable& table, std::string_view build_id, Sink& sink) {
  const uint64_t nameless = table.header().symbols - table.details().named;
  const uint64_t names_bytes = std::max(table.header().names_bytes, nameless) - nameless + 1;
  std::string pending = ElfPrefix(table, build_id, names_bytes);
  sink.ExpectSize(pending.size() + table.details().named * sizeof(Elf64_Sym) + names_bytes);
  uint32_t name = 1;
  PROFD_TRY(table.ForEach([&](const Symbol& symbol) {
    if (symbol.name.empty()) return Status();
    PutRaw(pending, Elf64_Sym{name, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT,
                              SectionOf(table, symbol.address), symbol.address, symbol.size});
    name += symbol.name.size() + 1;
    return WriteIfLarge(pending, sink);
  }));
  pending += '\0';
  PROFD_TRY(table.ForEach([&](const Symbol& symbol) {
    if (!symbol.name.empty()) pending.append(symbol.name).push_back('\0');
    return WriteIfLarge(pending, sink);
  }));
  if (name > names_bytes) return Error{Code::kDataLoss, "the symbol table is damaged"};
  pending.append(names_bytes - name, '\0');  // Only a hostile table has unused names.
  return sink.Write(pending);
}

Status WriteKallsyms(const SymbolTable& kernel, std::span<const ModuleTable> modules, Sink& sink) {
  CountingSink counter;
  PROFD_TRY(WriteKallsymsLines(kernel, modules, counter));
  sink.ExpectSize(counter.bytes());
  return WriteKallsymsLines(kernel, modules, sink);
}

}  // namespace profd
