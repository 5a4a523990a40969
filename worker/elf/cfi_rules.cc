// Unwind rules from .eh_frame and .debug_frame. libdw runs the CFI programs; this file reduces
// each row to an UnwindRule.
#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <utility>

#include "worker/elf/cfi_functions.h"
#include "worker/elf/cfi_states.h"
#include "worker/elf/rule_map.h"

namespace profd {
namespace {

using Kind = UnwindRule::Kind;
using Ops = std::span<const Dwarf_Op>;

constexpr int kSavedRspInUcontext = 160;
constexpr size_t kLeastRowBytes = 2;  // An advance and an instruction.

bool Is(Ops ops, std::initializer_list<int> atoms) {
  // Numbered operations match their family's first member.
  const auto family = [](const Dwarf_Op& op) -> int {
    if (op.atom >= DW_OP_breg0 && op.atom < DW_OP_breg0 + int{kRegisterCount}) return DW_OP_breg0;
    if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) return DW_OP_lit0;
    return op.atom;
  };
  return std::ranges::equal(ops, atoms, {}, family);
}

bool SetBase(uint64_t base, uint64_t offset, UnwindRule& rule) {
  rule.base = static_cast<uint8_t>(base);
  rule.offset = static_cast<int32_t>(offset);
  return base < kRegisterCount && rule.offset == static_cast<int64_t>(offset);
}

// Removes the operations at the front that add a constant, in any of its spellings.
uint64_t TakeAddend(Ops& ops) {
  if (!ops.empty() && ops[0].atom == DW_OP_plus_uconst) {
    return std::exchange(ops, ops.subspan(1))[0].number;
  }
  if (ops.size() < 2 || (ops[1].atom != DW_OP_plus && ops[1].atom != DW_OP_minus)) return 0;
  const bool literal = Is(ops.first(1), {DW_OP_lit0});
  if (!literal && (ops[0].atom < DW_OP_const1u || ops[0].atom > DW_OP_consts)) return 0;
  const uint64_t constant = literal ? ops[0].atom - DW_OP_lit0 : ops[0].number;
  return std::exchange(ops, ops.subspan(2))[1].atom == DW_OP_plus ? constant : -constant;
}

bool ReduceCfa(Ops ops, UnwindRule& rule) {
  rule.kind = Kind::kOffset;
  if (Is(ops, {DW_OP_bregx})) return SetBase(ops[0].number, ops[0].number2, rule);
  if (ops.empty() || !Is(ops.first(1), {DW_OP_breg0})) return false;
  const Dwarf_Op& base = ops[0];
  ops = ops.subspan(1);
  if (!SetBase(base.atom - DW_OP_breg0, base.number + TakeAddend(ops), rule)) return false;
  if (ops.empty()) return true;

  // What linkers write for a lazy PLT: ((rip & 15) >= n) << 3.
  if (Is(ops, {DW_OP_breg0, DW_OP_lit0, DW_OP_and, DW_OP_lit0, DW_OP_ge, DW_OP_lit0, DW_OP_shl,
               DW_OP_plus})) {
    rule.kind = Kind::kPlt;
    rule.operand = ops[3].atom - DW_OP_lit0;
    return ops[0].atom == DW_OP_breg0 + int{kRip} && ops[1].atom == DW_OP_lit15 &&
           ops[5].atom == DW_OP_lit3;
  }

  // A realigned frame, or OpenSSL's assembly, keeps the old stack pointer in memory.
  rule.kind = Kind::kIndirect;
  if (ops.size() > 4 && Is(ops.first(4), {DW_OP_breg0, DW_OP_lit0, DW_OP_mul, DW_OP_plus})) {
    if (ops[0].number != 0 || ops[1].atom != DW_OP_lit8) return false;
    rule.index = ops[0].atom - DW_OP_breg0;
    ops = ops.subspan(4);
  }
  if (ops.empty() || ops[0].atom != DW_OP_deref) return false;
  ops = ops.subspan(1);
  const uint64_t added = TakeAddend(ops);
  rule.operand = static_cast<uint8_t>(added / 8);
  return ops.empty() && added == uint64_t{rule.operand} * 8;
}

// Where a row says that the caller's value of a register is.
struct Location {
  enum Where { kUndefined, kUnchanged, kIsCfa, kAtCfa, kAtRbp, kAtRsp, kInRegister, kOther };
  Where where = kOther;
  int64_t number = 0;
};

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
  if (op[count - 1].atom == DW_OP_breg0 + int{kRbp}) return {Location::kAtRbp, number};
  if (op[count - 1].atom == DW_OP_breg0 + int{kRsp}) return {Location::kAtRsp, number};
  return {};
}

void ReduceSavedRegisters(Dwarf_Frame* frame, UnwindRule& rule) {
  std::optional<Location::Where> origin;  // A rule can count from rbp or from rsp, but not both.
  for (size_t i = 0; i < kCalleeSaved.size(); ++i) {
    const auto [where, number] = Locate(frame, kCalleeSaved[i]);
    // libdw reports an unmentioned rbx as undefined.
    if (where == Location::kUnchanged || where == Location::kUndefined) continue;
    const bool fits =
        number % 8 == 0 && number / 8 > UnwindRule::kLost && number / 8 < UnwindRule::kInRegister;
    rule.saved[i] = UnwindRule::kLost;
    if (where == Location::kAtCfa && fits) {
      rule.saved[i] = static_cast<int8_t>(number / 8);
    } else if ((where == Location::kAtRbp || where == Location::kAtRsp) && fits &&
               origin.value_or(where) == where) {
      origin = where;
      rule.saved[i] = static_cast<int8_t>(number / 8);
      rule.saved_from_register |= 1U << i;
      rule.flags |= UnwindRule::kUnusualSaves;
    } else if (where == Location::kInRegister && static_cast<uint64_t>(number) < kRip &&
               number != kRsp) {
      rule.saved[i] = static_cast<int8_t>(UnwindRule::kInRegister + number);
      rule.flags |= UnwindRule::kUnusualSaves;
    }
  }
  if (origin == Location::kAtRsp) rule.flags |= UnwindRule::kSavedFromRsp;
}

// Assembly may keep its CFA in any register, if the helpers that it calls preserve that one.
void ReduceScratchRegisters(Dwarf_Frame* frame, UnwindRule& rule) {
  for (const Register scratch : kScratch) {
    const auto [where, offset] = Locate(frame, scratch);
    if (where == Location::kUnchanged || where == Location::kUndefined) continue;
    if ((rule.flags & UnwindRule::kSavesScratch) != 0 || rule.kind != Kind::kOffset ||
        where != Location::kAtCfa || offset % 8 != 0 || offset >= 0 || offset / 8 < -UINT8_MAX) {
      rule.flags |= UnwindRule::kUnusualSaves | UnwindRule::kLosesScratch;
      return;
    }
    rule.flags |= UnwindRule::kUnusualSaves | UnwindRule::kSavesScratch;
    rule.index = scratch;
    rule.operand = static_cast<uint8_t>(-offset / 8);
  }
}

UnwindRule Reduce(Dwarf_Frame* frame, int return_column, bool is_signal) {
  const Location return_address = Locate(frame, return_column);
  if (return_address.where == Location::kUndefined) return {.kind = Kind::kEntry};

  constexpr UnwindRule kUnusable{.kind = Kind::kUnusable};
  UnwindRule rule;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !ReduceCfa({ops, count}, rule)) return kUnusable;
  if (is_signal) {
    if (rule.kind == Kind::kIndirect && rule.base == kRsp && rule.offset == kSavedRspInUcontext) {
      return {.kind = Kind::kSignal};
    }
    rule.flags |= UnwindRule::kCallerInterrupted;
  }
  // longjmp and setcontext take the stack pointer from elsewhere.
  if (Locate(frame, kRsp).where > Location::kIsCfa) return kUnusable;

  if (return_address.where == Location::kInRegister && rule.kind == Kind::kOffset &&
      static_cast<uint64_t>(return_address.number) < kRip) {
    rule.kind = Kind::kReturnInRegister;
    rule.operand = static_cast<uint8_t>(return_address.number);
  } else if (return_address.where != Location::kAtCfa || return_address.number != -8) {
    return kUnusable;
  }
  ReduceSavedRegisters(frame, rule);
  ReduceScratchRegisters(frame, rule);
  if (rule.kind == Kind::kOffset && rule.base == kRbp && rule.offset == 16 &&
      rule.saved[0] == UnwindRule::kFrameRecordSlot && (rule.saved_from_register & 1) == 0) {
    rule.flags |= UnwindRule::kFrameRecord;
  }
  return rule;
}

struct Row {
  uint64_t end;
  uint32_t rule;
};

std::optional<Row> RowAt(Dwarf_CFI* cfi, uint64_t address, RuleMap& map) {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(cfi, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  Dwarf_Addr end = 0;
  bool is_signal = false;
  const int return_column = dwarf_frame_info(frame, nullptr, &end, &is_signal);
  if (return_column < 0 || end <= address) return std::nullopt;
  return Row{end, map.NumberOf(Reduce(frame, return_column, is_signal))};
}

void AddRows(Dwarf_CFI* cfi, std::vector<CfiFunction> functions, RuleMap& map) {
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
        const std::optional<Row> row = RowAt(cfi, address, map);
        if (!row || row->end != end) break;
        rule = row->rule;
      }
      map.Add(std::exchange(address, end), end, *rule);
    }
    // Where the program could not be followed, libdw gives every row.
    while (address < function.end) {
      const std::optional<Row> row = RowAt(cfi, address, map);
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

void AddEhFrameRules(const ElfFile& file, RuleMap& map) {
  PutSearchTableFirst(file);
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> cfi(dwarf_getcfi_elf(file.handle()),
                                                            dwarf_cfi_end);
  if (!cfi) return;
  const ElfFile::Section* section = file.FindSection(".eh_frame");
  AddRows(cfi.get(), section ? FunctionsInSection(file, *section) : FunctionsInSearchTable(file),
          map);
}

void AddDebugFrameRules(const ElfFile& file, RuleMap& map) {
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
    AddRows(cfi, FunctionsInSection(file, *frames), map);
}

}  // namespace profd
