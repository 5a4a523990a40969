// Reduces a row of x86-64's CFI to an UnwindRule.
#include <dwarf.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "worker/elf/rule_sources.h"

namespace profd::x86_64 {
namespace {

using Kind = UnwindRule::Kind;
using Ops = std::span<const Dwarf_Op>;

constexpr int kSavedRspInUcontext = 160;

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

void ReduceSavedRegisters(Dwarf_Frame* frame, UnwindRule& rule) {
  std::optional<int> origin;  // A rule can count from rbp or from rsp, but not both.
  for (size_t i = 0; i < kCalleeSaved.size(); ++i) {
    const auto [where, number, base] = Locate(frame, kCalleeSaved[i]);
    // libdw reports an unmentioned rbx as undefined.
    if (where == Location::kUnchanged || where == Location::kUndefined) continue;
    const bool fits =
        number % 8 == 0 && number / 8 > UnwindRule::kLost && number / 8 < UnwindRule::kInRegister;
    rule.saved[i] = UnwindRule::kLost;
    if (where == Location::kAtCfa && fits) {
      rule.saved[i] = static_cast<int8_t>(number / 8);
    } else if (where == Location::kAtRegister && (base == kRbp || base == kRsp) && fits &&
               origin.value_or(base) == base) {
      origin = base;
      rule.saved[i] = static_cast<int8_t>(number / 8);
      rule.saved_from_register |= 1U << i;
      rule.flags |= UnwindRule::kUnusualSaves;
    } else if (where == Location::kInRegister && static_cast<uint64_t>(number) < kRip &&
               number != kRsp) {
      rule.saved[i] = static_cast<int8_t>(UnwindRule::kInRegister + number);
      rule.flags |= UnwindRule::kUnusualSaves;
    }
  }
  if (origin == int{kRsp}) rule.flags |= UnwindRule::kSavedFromRsp;
}

// Assembly may keep its CFA in any register, if the helpers that it calls preserve that one.
void ReduceScratchRegisters(Dwarf_Frame* frame, UnwindRule& rule) {
  for (const Register scratch : kScratch) {
    const auto [where, offset, base] = Locate(frame, scratch);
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

}  // namespace

PackedRule RuleOfRow(Dwarf_Frame* frame, int return_column, bool is_signal) {
  return Pack(Reduce(frame, return_column, is_signal));
}

}  // namespace profd::x86_64
