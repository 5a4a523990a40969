// All that the unwinder knows of arm64.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "daemon/record/unwind/stack_copy.h"
#include "daemon/record/unwind/step.h"
#include "daemon/record/unwind/unwinder.h"
#include "worker/elf/rule_arm64.h"

namespace profd::arm64 {

// x0 to x30, sp and pc.
inline constexpr uint64_t kRegisterMask = (uint64_t{1} << kRegisterCount) - 1;

class Cursor {
 public:
  using Rule = UnwindRule;

  static bool Accepts(const UserState& state) { return state.registers.size() == sizeof(Values); }

  explicit Cursor(const UserState& state);

  uint64_t ip() const { return values_[kPc]; }
  uint64_t sp() const { return values_[kSp]; }
  const StackCopy& stack() const { return stack_; }

  bool has_sp() const { return Knows(kSp); }
  FrameRegisters registers() const;
  void MoveTo(const FrameRegisters& caller);

  bool interrupted() const { return Knows(kLr); }
  // Nothing tells. But where a function ends, its last rule also fits the next one's start.
  bool InSystemCall() const { return interrupted(); }

  Step Advance(const UnwindRule& rule);

 private:
  using Values = std::array<uint64_t, kRegisterCount>;

  bool Knows(uint8_t number) const { return (known_ >> number & 1) != 0; }
  void Set(Register number, std::optional<uint64_t> value);
  std::optional<uint64_t> NextInChain() const;
  void PassInChain(uint64_t caller);
  Step AdvanceByOffset(const UnwindRule& rule);
  Step Leave(uint64_t cfa, const UnwindRule& rule);
  Step LeaveByRecord();
  Step LeaveSignalFrame();
  Step TakeFromChain();
  void Enter(uint64_t caller, std::optional<uint64_t> sp, std::optional<uint64_t> fp);

  Values values_;
  uint64_t known_ = kRegisterMask;  // A bit for each of the values.
  StackCopy stack_;
  uint64_t lowest_frame_;  // Callers lie above this, which keeps the walk from going round.
  // The rest of the kernel's walk, for as long as that has passed the same records as this one.
  std::string_view chain_;
  bool left_copy_ = false;
};

}  // namespace profd::arm64
