#include "daemon/record/unwind/cursor_x86_64.h"

#include "lib/base/units.h"

namespace profd::x86_64 {

bool Cursor::IsAssumed(uint8_t number) const {
  constexpr uint32_t kScratchBits = [] {
    uint32_t bits = 0;
    for (const Register scratch : kScratch) bits |= 1U << scratch;
    return bits;
  }();
  return !has_scratch_ && number < kRegisterCount && (kScratchBits >> number & 1) != 0;
}

std::optional<uint64_t> Cursor::Get(uint8_t number) const {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (kCalleeSaved[i] != number) continue;
    return slots_[i] == kInRegister ? values_[number] : stack_.Word(slots_[i]);
  }
  if (!scratch_lost_ || number == kRsp || number == kRip) return values_[number];
  return std::nullopt;
}

FrameRegisters Cursor::registers() const {
  return {.ip = ip(),
          .sp = sp(),
          .fp = Get(kRbp).value_or(0),
          .rax = has_scratch_ ? values_[kRax] : 0,
          .rbx = Get(kRbx).value_or(0),
          .r13 = Get(kR13).value_or(0),
          .interrupted = interrupted_};
}

void Cursor::MoveTo(const FrameRegisters& caller) {
  values_[kRip] = caller.ip;
  values_[kRsp] = caller.sp;
  values_[kRbp] = caller.fp;
  slots_.fill(kNowhere);
  slots_[0] = kInRegister;
  has_scratch_ = interrupted_ = false;
  scratch_lost_ = true;
}

std::optional<uint64_t> Cursor::ChainAt(size_t position) const {
  return StackCopy(0, chain_).Word(position * sizeof(uint64_t));
}

void Cursor::LocateCarefully(uint64_t cfa, const UnwindRule& rule) {
  const bool unusual = (rule.flags & UnwindRule::kUnusualSaves) != 0;
  std::optional<uint64_t> from_register;
  std::array<std::optional<uint64_t>, kCalleeSaved.size()> moved;
  if (unusual) [[unlikely]] {
    from_register = Get((rule.flags & UnwindRule::kSavedFromRsp) != 0 ? kRsp : kRbp);
    for (size_t i = 0; i < moved.size(); ++i) {
      const int source = rule.saved[i] - UnwindRule::kInRegister;
      if (source >= 0 && source < kRip && !IsAssumed(source)) moved[i] = Get(source);
    }
    RestoreScratch(cfa, rule);
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (rule.saved[i] == UnwindRule::kUnchanged) continue;
    if (rule.saved[i] >= UnwindRule::kInRegister) [[unlikely]] {
      values_[kCalleeSaved[i]] = moved[i].value_or(0);
      slots_[i] = moved[i] ? kInRegister : kNowhere;
      continue;
    }
    const bool by_register = (rule.saved_from_register >> i & 1) != 0;
    const std::optional<uint64_t> origin = by_register ? from_register : cfa;
    if (rule.saved[i] == UnwindRule::kLost || !origin) {
      slots_[i] = kNowhere;
      continue;
    }
    // In an epilogue, CFI goes on naming the slots of registers that have been popped. Once rbp
    // is popped too, what counts from it lies outside the frame.
    const uint64_t slot = *origin + 8 * int64_t{rule.saved[i]};
    const bool popped = has_scratch_ && (slot < values_[kRsp] || (by_register && slot >= cfa));
    if (!popped) slots_[i] = slot;
  }
}

void Cursor::RestoreScratch(uint64_t cfa, const UnwindRule& rule) {
  if ((rule.flags & UnwindRule::kLosesScratch) != 0) scratch_lost_ = true;
  if ((rule.flags & UnwindRule::kSavesScratch) == 0) return;
  const uint64_t slot = cfa - 8 * uint64_t{rule.operand};
  if (const std::optional<uint64_t> value = stack_.Word(slot)) {
    values_[rule.index] = *value;
  } else if (slot >= values_[kRsp]) {
    scratch_lost_ = true;
  }
}

Step Cursor::AdvanceByRareRule(const UnwindRule& rule) {
  if (rule.kind == Kind::kNone) return AdvanceByFramePointer();
  if (rule.kind == Kind::kSignal) return LeaveSignalFrame();
  const std::optional<uint64_t> base = Get(rule.base);
  if (!base) return Step::kStuck;
  const uint64_t sum = *base + rule.offset;
  if (rule.kind == Kind::kOffset && rule.base == kRbp) [[likely]]
    return Leave(sum, rule);

  const bool assumed = rule.kind == Kind::kDerived || IsAssumed(rule.base) ||
                       (rule.kind == Kind::kIndirect && IsAssumed(rule.index)) ||
                       (rule.kind == Kind::kReturnInRegister && IsAssumed(rule.operand));
  const Step step = AdvanceFrom(sum, rule);
  if (!assumed) return step;
  if (step == Step::kBeyondCopy && sum - stack_.base() > kMiB) return Step::kStuck;
  return step == Step::kDone ? Step::kAssumed : step;
}

Step Cursor::AdvanceFrom(uint64_t sum, const UnwindRule& rule) {
  switch (rule.kind) {
    case Kind::kOffset:
    case Kind::kDerived:
      return Leave(sum, rule);
    case Kind::kPlt:
      return Leave(sum + (ip() % 16 >= rule.operand ? 8 : 0), rule);
    case Kind::kClone:
      return has_scratch_ && values_[kRax] == 0 ? Step::kAtEntry : Leave(sum, rule);
    case Kind::kIndirect: {
      const std::optional<uint64_t> index = rule.index == kRegisterCount ? 0 : Get(rule.index);
      if (!index) return Step::kStuck;
      const std::optional<uint64_t> stored = stack_.Word(sum + 8 * *index);
      return stored ? Leave(*stored + 8 * uint64_t{rule.operand}, rule) : Step::kBeyondCopy;
    }
    case Kind::kReturnInRegister: {
      const std::optional<uint64_t> caller = Get(rule.operand);
      if (!caller || (!has_scratch_ && (*caller == ip() || sum < sp()))) return Step::kStuck;
      Enter(sum, *caller, rule);
      return Step::kDone;
    }
    default:
      return Step::kStuck;
  }
}

Step Cursor::AdvanceByFramePointer() {
  constexpr int8_t kLost = UnwindRule::kLost;
  constexpr UnwindRule kRecord{
      .flags = UnwindRule::kFrameRecord,
      .saved = {UnwindRule::kFrameRecordSlot, kLost, kLost, kLost, kLost, kLost}};
  const std::optional<uint64_t> record = Get(kRbp);
  if (!record || *record % 8 != 0) return Step::kStuck;
  if (*record < values_[kRsp] && stack_.Word(*record + 8)) return Step::kStuck;
  const Step step = Leave(*record + 16, kRecord);
  scratch_lost_ = true;
  // More of the stack would have helped only if rbp points into it.
  return step == Step::kBeyondCopy && *record - stack_.base() > kMiB ? Step::kStuck : step;
}

Step Cursor::LeaveSignalFrame() {
  constexpr uint64_t kRegistersInUcontext = 40;
  constexpr Register kOrder[] = {kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15, kRdi,
                                 kRsi, kRbp, kRbx, kRdx, kRax, kRcx, kRsp, kRip};
  uint64_t address = values_[kRsp] + kRegistersInUcontext;
  for (const Register number : kOrder) {
    const std::optional<uint64_t> value = stack_.Word(address);
    if (!value) return Step::kBeyondCopy;
    values_[number] = *value;
    address += 8;
  }
  slots_.fill(kInRegister);
  has_scratch_ = interrupted_ = true;
  scratch_lost_ = false;
  return Step::kDone;
}

Step Cursor::LeaveCopy(uint64_t cfa, const UnwindRule& rule) {
  if ((rule.flags & UnwindRule::kFrameRecord) != 0) return JoinChain(cfa - 16, rule);
  const bool inherited = (rule.flags & UnwindRule::kCallersRecord) != 0;
  const std::optional<uint64_t> record = inherited ? Get(kRbp) : std::nullopt;
  return record ? JoinChain(*record, rule) : Step::kBeyondCopy;
}

// The kernel's chain is worth something only from a record that its walk provably passed, so this
// repeats that walk within the copy.
Step Cursor::JoinChain(uint64_t record, const UnwindRule& rule) {
  size_t position = 1;
  for (uint64_t walked = first_record_; walked != record; ++position) {
    const std::optional<uint64_t> next = stack_.Word(walked);
    const std::optional<uint64_t> caller = ChainAt(position);
    if (!next || !caller || caller != stack_.Word(walked + 8)) return Step::kBeyondCopy;
    walked = *next;
  }
  return TakeFromChain(position, rule);
}

Step Cursor::TakeFromChain(size_t position, const UnwindRule& rule) {
  const std::optional<uint64_t> caller = ChainAt(position);
  if (!caller) return Step::kBeyondCopy;
  chain_position_ = position;
  values_[kRip] = *caller;
  has_scratch_ = false;
  interrupted_ = (rule.flags & UnwindRule::kCallerInterrupted) != 0;
  return Step::kDone;
}

}  // namespace profd::x86_64
