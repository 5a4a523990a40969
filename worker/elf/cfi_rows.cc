#include "worker/elf/cfi_rows.h"

#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "worker/elf/cfi_functions.h"
#include "worker/elf/cfi_states.h"

namespace profd {
namespace {

constexpr size_t kLeastRowBytes = 2;  // An advance and an instruction.

struct Row {
  uint64_t end;
  uint32_t rule;
};

std::optional<Row> RowAt(Dwarf_CFI* cfi, uint64_t address, RowReducer reduce, RuleMap& map) {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(cfi, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  Dwarf_Addr end = 0;
  bool is_signal = false;
  const int return_column = dwarf_frame_info(frame, nullptr, &end, &is_signal);
  if (return_column < 0 || end <= address) return std::nullopt;
  return Row{end, map.NumberOf(reduce(frame, return_column, is_signal))};
}

void AddRows(Dwarf_CFI* cfi, std::vector<CfiFunction> functions, RowReducer reduce, RuleMap& map) {
  std::ranges::sort(functions, {}, &CfiFunction::start);
  size_t rows = 0;
  for (const CfiFunction& function : functions)
    rows += 1 + function.program.size() / kLeastRowBytes;
  map.Expect(rows);
  CfiStates states;
  uint64_t address = 0;
  for (const CfiFunction& function : functions) {
    if (function.start < address) continue;
    address = function.start;
    for (const auto& [end, state] : states.RowsOf(function)) {
      std::optional<uint32_t>& rule = states.RuleOf(state);
      if (!rule) {
        const std::optional<Row> row = RowAt(cfi, address, reduce, map);
        if (!row || row->end != end) break;
        rule = row->rule;
      }
      map.Add(std::exchange(address, end), end, *rule);
    }
    // Where the program could not be followed, libdw gives every row.
    while (address < function.end) {
      const std::optional<Row> row = RowAt(cfi, address, reduce, map);
      if (!row) break;
      map.Add(std::exchange(address, row->end), row->end, row->rule);
    }
  }
  map.EndLayer();
}

// libdw uses the search table only if its section comes first. Otherwise it scans .eh_frame up to
// a terminator, and in BOLT's output there is more. So swap the two in our copy of the headers.
void PutSearchTableFirst(const ElfFile& file) {
  const ElfFile::Section* frames = file.FindSection(".eh_frame");
  const ElfFile::Section* table = file.FindSection(".eh_frame_hdr");
  if (frames == nullptr || table == nullptr || table < frames) return;
  GElf_Shdr first = table->header;
  GElf_Shdr second = frames->header;
  gelf_update_shdr(frames->handle, &first);
  gelf_update_shdr(table->handle, &second);
}

}  // namespace

Location Locate(Dwarf_Frame* frame, int column) {
  Dwarf_Op storage[3];
  Dwarf_Op* op = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, column, storage, &op, &count) != 0) return {};
  if (count == 0) return {op == nullptr ? Location::kUnchanged : Location::kUndefined};
  const auto number = static_cast<int64_t>(op[count - 1].number);
  if (count == 1 && op[0].atom == DW_OP_regx) return {Location::kInRegister, number};
  if (op[0].atom != DW_OP_call_frame_cfa) return {};
  if (count == 1) return {Location::kAtCfa, 0};
  if (count == 2 && op[1].atom == DW_OP_plus_uconst) return {Location::kAtCfa, number};
  if (count == 2 && op[1].atom == DW_OP_stack_value) return {Location::kIsCfa};
  if (count > (op[1].atom == DW_OP_drop ? 3 : 2)) return {};
  const int atom = op[count - 1].atom;
  if (atom < DW_OP_breg0 || atom > DW_OP_breg31) return {};
  return {Location::kAtRegister, number, atom - DW_OP_breg0};
}

void AddEhFrameRules(const ElfFile& file, std::vector<CfiFunction> functions, RowReducer reduce,
                     RuleMap& map) {
  PutSearchTableFirst(file);
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> cfi(dwarf_getcfi_elf(file.handle()),
                                                            dwarf_cfi_end);
  if (cfi) AddRows(cfi.get(), std::move(functions), reduce, map);
}

void AddDebugFrameRules(const ElfFile& file, RowReducer reduce, RuleMap& map) {
  const ElfFile::Section* frames = file.FindSection(".debug_frame");
  if (frames == nullptr) frames = file.FindSection(".zdebug_frame");
  if (frames == nullptr) return;

  // libdw would decompress every debug section, so hide the others in our copy of the headers.
  for (ElfFile::Section section : file.sections()) {
    if (section.handle == frames->handle) continue;
    if (!section.name.starts_with(".debug_") && !section.name.starts_with(".zdebug_")) continue;
    section.header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section.handle, &section.header);
  }
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(
      dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr), dwarf_end);
  if (Dwarf_CFI* cfi = dwarf_getcfi(dwarf.get()))
    AddRows(cfi, FunctionsInSection(file, *frames), reduce, map);
}

}  // namespace profd
