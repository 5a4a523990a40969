// All that the unwinder knows of x86-64.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "daemon/record/unwind/stack_copy.h"
#include "daemon/record/unwind/step.h"
#include "daemon/record/unwind/unwinder.h"
#include "worker/elf/rule_x86_64.h"

namespace profd::x86_64 {

// ax, bx, cx, dx, si, di, bp, sp and ip, then r8 to r15.
inline constexpr uint64_t kRegisterMask = 0xff01ff;

class Cursor {
 public:
  using Rule = UnwindRule;
  using Kind = UnwindRule::Kind;

  static bool Accepts(const UserState& state) {
    return state.registers.size() == sizeof(uint64_t) * kRegisterCount;
  }

  explicit Cursor(const UserState& state)
      : values_(FromSample(state.registers)),
        stack_(values_[kRsp], state.stack),
        first_record_(values_[kRbp]),
        chain_(state.frame_pointer_chain) {
    if (ChainAt(0) != values_[kRip]) chain_ = {};
  }

  uint64_t ip() const { return values_[kRip]; }
  uint64_t sp() const { return values_[kRsp]; }
  const StackCopy& stack() const { return stack_; }

  bool has_sp() const { return chain_position_ == 0; }
  FrameRegisters registers() const;
  void MoveTo(const FrameRegisters& caller);  // Which a runtime's own unwinder has reached.

  // Whether ip() is an instruction yet to run, as opposed to a return address.
  bool interrupted() const { return interrupted_; }

  // The syscall instruction leaves its return address in rcx.
  bool InSystemCall() const { return has_scratch_ && values_[kRcx] == values_[kRip]; }

  // Moves to the caller. Without a rule, it assumes that the code keeps a frame pointer.
  [[gnu::always_inline]] Step Advance(const UnwindRule& rule) {
    if (rule.kind == Kind::kEntry) return Step::kAtEntry;
    if (chain_position_ != 0) [[unlikely]] {
      const bool linked =
          rule.kind == Kind::kNone ||
          (rule.flags & (UnwindRule::kFrameRecord | UnwindRule::kCallersRecord)) != 0;
      return linked ? TakeFromChain(chain_position_ + 1, rule) : Step::kBeyondCopy;
    }
    if (rule.kind == Kind::kOffset && rule.base == kRsp) [[likely]] {
      return Leave(values_[kRsp] + rule.offset, rule);
    }
    return AdvanceByRareRule(rule);
  }

 private:
  using Values = std::array<uint64_t, kRegisterCount>;

  // Not addresses that any stack has.
  static constexpr uint64_t kInRegister = 0;
  static constexpr uint64_t kNowhere = 1;

  static Values FromSample(std::string_view bytes) {
    constexpr Register kOrder[] = {kRax, kRbx, kRcx, kRdx, kRsi, kRdi, kRbp, kRsp, kRip,
                                   kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15};
    Values values;
#pragma GCC unroll 17
    for (size_t i = 0; i < kRegisterCount; ++i) {
      std::memcpy(&values[kOrder[i]], bytes.data() + i * sizeof(uint64_t), sizeof(uint64_t));
    }
    return values;
  }

  Step Leave(uint64_t cfa, const UnwindRule& rule) {
    const std::optional<uint64_t> caller = stack_.Word(cfa - 8);
    if (!caller) [[unlikely]]
      return LeaveCopy(cfa, rule);
    if (cfa <= values_[kRsp]) return Step::kStuck;
    Enter(cfa, *caller, rule);
    return Step::kDone;
  }

  // Saved registers are only located here, since few of them are ever read.
  void Enter(uint64_t cfa, uint64_t caller, const UnwindRule& rule) {
    if (has_scratch_ || (rule.flags & UnwindRule::kUnusualSaves) != 0) [[unlikely]] {
      LocateCarefully(cfa, rule);
    } else {
#pragma GCC unroll 6
      for (size_t i = 0; i < slots_.size(); ++i) {
        const int64_t words = rule.saved[i];  // NOLINT(bugprone-signed-char-misuse)
        const uint64_t slot = words == UnwindRule::kLost ? kNowhere : cfa + 8 * words;
        const uint64_t kept = -uint64_t{words == UnwindRule::kUnchanged};  // No branch to miss.
        slots_[i] = (slots_[i] & kept) | (slot & ~kept);
      }
    }
    values_[kRsp] = cfa;
    values_[kRip] = caller;
    has_scratch_ = false;
    interrupted_ = (rule.flags & UnwindRule::kCallerInterrupted) != 0;
  }

  bool IsAssumed(uint8_t number) const;
  std::optional<uint64_t> Get(uint8_t number) const;
  std::optional<uint64_t> ChainAt(size_t position) const;
  void LocateCarefully(uint64_t cfa, const UnwindRule& rule);
  void RestoreScratch(uint64_t cfa, const UnwindRule& rule);
  Step AdvanceByRareRule(const UnwindRule& rule);
  Step AdvanceFrom(uint64_t sum, const UnwindRule& rule);
  Step AdvanceByFramePointer();
  Step LeaveSignalFrame();
  Step LeaveCopy(uint64_t cfa, const UnwindRule& rule);
  Step JoinChain(uint64_t record, const UnwindRule& rule);
  Step TakeFromChain(size_t position, const UnwindRule& rule);

  Values values_;
  std::array<uint64_t, kCalleeSaved.size()> slots_{};  // Where each of kCalleeSaved is.
  bool has_scratch_ = true;                            // The other registers are known too.
  bool scratch_lost_ = false;                          // Otherwise they can at least be assumed.
  bool interrupted_ = true;
  StackCopy stack_;
  uint64_t first_record_;  // Where the kernel's walk began.
  std::string_view chain_;
  size_t chain_position_ = 0;  // Of ip(), once the copy is left behind.
};

}  // namespace profd::x86_64
