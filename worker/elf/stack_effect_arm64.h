// What one arm64 instruction does to a function's frame. For the worker only.
#pragma once

#include <cstdint>
#include <optional>

#include "worker/elf/rule_arm64.h"

namespace profd::arm64 {

// Where the CFA and the caller's registers are. By default, as at a function's entry.
struct FrameState {
  static constexpr int32_t kUnknown = INT32_MIN;

  int32_t above_sp = 0;         // How far the CFA is above each.
  int32_t above_fp = kUnknown;  // Unknown unless the frame pointer points into the frame.
  int32_t return_slot = kUnknown;
  int32_t fp_slot = kUnknown;
  bool return_in_lr = true;
  int32_t in_x12 = kUnknown;  // Where GCC puts the size of a large frame.

  std::optional<UnwindRule> ToRule() const;
  bool operator==(const FrameState&) const = default;
};

// Where the CPU goes from an instruction.
struct Flow {
  enum Kind : uint8_t { kOn, kBranch, kJump, kJumpToRegister, kCall, kReturn, kTrap };
  Kind kind = kOn;
  int64_t distance = 0;  // To its target. 0 for one in a register.
};

Flow FlowOf(uint32_t instruction);

// False if the instruction makes no sense in that state.
bool Apply(uint32_t instruction, FrameState& state);

}  // namespace profd::arm64
