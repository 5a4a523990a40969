#include "daemon/record/unwind/cursor_arm64.h"

#include "lib/base/bytes.h"
#include "lib/base/units.h"

namespace profd::arm64 {
namespace {

using Kind = UnwindRule::Kind;

// Pointer authentication keeps its signature in the bits that this kernel's addresses leave free.
uint64_t WithoutSignature(uint64_t address) {
#ifdef __aarch64__
  // xpaclri, which does nothing on a CPU that signs nothing.
  asm("mov x30, %0; hint #7; mov %0, x30" : "+r"(address) : : "x30");
  return address;
#else
  return address & ((uint64_t{1} << 48) - 1);
#endif
}

}  // namespace

Cursor::Cursor(const UserState& state)
    : values_(ByteReader(state.registers).Raw<Values>()),
      stack_(sp(), state.stack),
      lowest_frame_(sp()),
      chain_(state.frame_pointer_chain) {
  PassInChain(ip());
}

FrameRegisters Cursor::registers() const {
  return {
      .ip = ip(), .sp = sp(), .fp = Knows(kFp) ? values_[kFp] : 0, .interrupted = interrupted()};
}

void Cursor::MoveTo(const FrameRegisters& caller) {
  Enter(caller.ip, caller.sp, caller.fp);
  chain_ = {};
}

void Cursor::Set(Register number, std::optional<uint64_t> value) {
  if (!value) return;
  values_[number] = *value;
  known_ |= uint64_t{1} << number;
}

void Cursor::Enter(uint64_t caller, std::optional<uint64_t> sp, std::optional<uint64_t> fp) {
  known_ = 0;
  Set(kPc, WithoutSignature(caller));
  Set(kSp, sp);
  Set(kFp, fp);
}

std::optional<uint64_t> Cursor::NextInChain() const { return StackCopy(0, chain_).Word(0); }

void Cursor::PassInChain(uint64_t caller) {
  chain_ = NextInChain() == WithoutSignature(caller) ? chain_.substr(sizeof caller) : "";
}

Step Cursor::TakeFromChain() {
  const std::optional<uint64_t> caller = NextInChain();
  if (!caller) return Step::kBeyondCopy;
  chain_.remove_prefix(sizeof *caller);
  Enter(*caller, std::nullopt, std::nullopt);
  left_copy_ = true;
  return Step::kDone;
}

Step Cursor::Advance(const UnwindRule& rule) {
  if (rule.kind == Kind::kEntry) return Step::kAtEntry;
  if (left_copy_) {
    const bool linked = rule.kind == Kind::kNone || rule.kind == Kind::kRecord || rule.HasRecord();
    return linked ? TakeFromChain() : Step::kBeyondCopy;
  }
  switch (rule.kind) {
    case Kind::kOffset:
    case Kind::kDerived:
      return AdvanceByOffset(rule);
    case Kind::kClone:
      return Knows(0) && values_[0] == 0 ? Step::kAtEntry : AdvanceByOffset(rule);
    case Kind::kNone:
    case Kind::kRecord: {
      // More of the stack would have helped only if the frame pointer points into it.
      const bool is_astray = rule.kind == Kind::kNone && values_[kFp] - stack_.base() > kMiB;
      const Step step = LeaveByRecord();
      return step == Step::kBeyondCopy && is_astray ? Step::kStuck : step;
    }
    case Kind::kSignal:
      return LeaveSignalFrame();
    default:
      return Step::kStuck;
  }
}

Step Cursor::AdvanceByOffset(const UnwindRule& rule) {
  // A record may lie anywhere in its frame, so it gives no stack pointer. But this frame's own
  // record does, if the function has pointed the frame pointer at it.
  const bool by_record = !Knows(rule.base);
  if (by_record && (!Knows(kFp) || !rule.HasRecord())) return Step::kStuck;
  const Step step =
      Leave(by_record ? values_[kFp] - rule.fp_slot : values_[rule.base] + rule.offset, rule);
  if (step != Step::kDone) return step;
  // musl ends a stack with zeros, and has no CFI that says so.
  if (rule.kind == Kind::kDerived && ip() == 0 && values_[kFp] == 0) return Step::kAtEntry;
  return by_record || rule.kind == Kind::kDerived ? Step::kAssumed : step;
}

Step Cursor::Leave(uint64_t cfa, const UnwindRule& rule) {
  const uint64_t fp_slot = cfa + rule.fp_slot;
  // In a prologue or an epilogue, the frame pointer is the caller's although the record is there.
  const bool linked = rule.HasRecord() && (!Knows(kFp) || values_[kFp] == fp_slot);
  std::optional<uint64_t> caller;
  if (rule.return_register != UnwindRule::kInSlot) {
    if (!Knows(rule.return_register) || cfa < lowest_frame_) return Step::kStuck;
    caller = values_[rule.return_register];
  } else if (const uint64_t slot = cfa + rule.return_slot; interrupted() && slot < sp()) {
    caller = values_[kLr];  // CFI may go on naming the slots that an epilogue has popped.
  } else {
    caller = stack_.Word(slot);
    if (!caller) return linked ? TakeFromChain() : Step::kBeyondCopy;
    if (cfa <= lowest_frame_) return Step::kStuck;
  }

  std::optional<uint64_t> fp = Knows(kFp) ? std::optional(values_[kFp]) : std::nullopt;
  if ((rule.flags & UnwindRule::kSavesFp) != 0 && (linked || !interrupted() || fp_slot >= sp())) {
    const std::optional<uint64_t> saved = stack_.Word(fp_slot);
    if (!linked && saved != fp) chain_ = {};
    fp = saved;
  }
  if (linked) PassInChain(*caller);
  lowest_frame_ = cfa;
  Enter(*caller, cfa, fp);
  if ((rule.flags & UnwindRule::kCallerInterrupted) != 0) {
    Set(kLr, stack_.Word(cfa));
    Set(kSp, cfa + 16);
  }
  return Step::kDone;
}

Step Cursor::LeaveByRecord() {
  if (!Knows(kFp)) return TakeFromChain();
  const uint64_t record = values_[kFp];
  if (record % 8 != 0) return Step::kStuck;
  const std::optional<uint64_t> caller = stack_.Word(record + 8);
  if (!caller) return TakeFromChain();
  if (record + 8 < lowest_frame_) return Step::kStuck;
  PassInChain(*caller);
  lowest_frame_ = record + 16;
  Enter(*caller, std::nullopt, stack_.Word(record));
  return Step::kDone;
}

Step Cursor::LeaveSignalFrame() {
  constexpr uint64_t kRegistersInFrame = 312;  // After a siginfo_t and the start of a ucontext_t.
  if (!has_sp()) return Step::kStuck;
  const uint64_t start = sp() + kRegistersInFrame;
  const std::string_view saved = stack_.Between(start, start + sizeof values_);
  if (saved.size() != sizeof values_) return Step::kBeyondCopy;
  values_ = ByteReader(saved).Raw<Values>();
  known_ = kRegisterMask;
  lowest_frame_ = sp();
  PassInChain(values_[kLr]);  // The kernel makes a record of the two registers as they were.
  return Step::kDone;
}

}  // namespace profd::arm64
