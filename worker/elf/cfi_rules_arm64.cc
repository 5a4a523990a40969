// Reduces a row of arm64's CFI to an UnwindRule.
#include <dwarf.h>

#include <utility>

#include "worker/elf/rule_sources.h"

namespace profd::arm64 {
namespace {

using Kind = UnwindRule::Kind;

bool IsInSlot(const Location& location) {
  return location.where == Location::kAtCfa && std::in_range<int32_t>(location.number);
}

UnwindRule Reduce(Dwarf_Frame* frame, int return_column) {
  constexpr UnwindRule kUnusable{.kind = Kind::kUnusable};
  const Location return_address = Locate(frame, return_column);
  if (return_address.where == Location::kUndefined && return_column == kLr) {
    return {.kind = Kind::kEntry};
  }
  // longjmp and setcontext take the stack pointer from elsewhere.
  const Location sp = Locate(frame, kSp);
  if (sp.where > Location::kIsCfa) return kUnusable;

  Dwarf_Op* cfa = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &cfa, &count) != 0) return kUnusable;
  // A frame with SVE registers has a size that only the CPU knows.
  if (count != 1 || cfa->atom != DW_OP_bregx) return {};
  const auto offset = static_cast<int64_t>(cfa->number2);
  if (cfa->number > kSp || !std::in_range<int32_t>(offset)) return kUnusable;
  UnwindRule rule{.offset = static_cast<int32_t>(offset),
                  .kind = Kind::kOffset,
                  .base = static_cast<uint8_t>(cfa->number)};

  if (IsInSlot(return_address)) {
    rule.return_register = UnwindRule::kInSlot;
    rule.return_slot = static_cast<int32_t>(return_address.number);
  } else {
    const int64_t holder = return_address.where == Location::kInRegister  ? return_address.number
                           : return_address.where <= Location::kUnchanged ? return_column
                                                                          : -1;
    if (holder < 0 || holder > kLr) return kUnusable;
    rule.return_register = static_cast<uint8_t>(holder);
  }
  if (const Location fp = Locate(frame, kFp); IsInSlot(fp)) {
    rule.flags = UnwindRule::kSavesFp;
    rule.fp_slot = static_cast<int32_t>(fp.number);
  }
  return rule;
}

}  // namespace

PackedRule RuleOfRow(Dwarf_Frame* frame, int return_column, bool is_signal) {
  return Pack(is_signal ? UnwindRule{.kind = Kind::kSignal} : Reduce(frame, return_column));
}

}  // namespace profd::arm64
