// What one x86-64 instruction does to a function's frame. For the worker only.
#pragma once

#include <optional>
#include <string_view>

#include "worker/elf/rule_x86_64.h"

namespace profd::x86_64 {

// Where the return address and the caller's registers are. By default, as at a function's entry.
struct FrameState {
  static constexpr int32_t kUnknown = INT32_MIN;

  int32_t above_rsp = 8;         // How far the CFA is above each.
  int32_t above_rbp = kUnknown;  // Unknown unless rbp points into the frame.
  decltype(UnwindRule::saved) saved = UnwindRule().saved;

  std::optional<UnwindRule> ToRule() const;
};

struct Instruction {
  enum class Flow : uint8_t {
    kNext,
    kPadding,
    kCall,
    kBranch,
    kJump,
    kComputedJump,
    kReturn,
    kTrap,
  };

  uint8_t size = 0;
  Flow flow = Flow::kNext;
  uint64_t target = 0;   // Of a direct call or jump.
  uint64_t pointer = 0;  // The address that it takes, relative to its own.
};

// Decodes the first instruction of `code`, and applies it to the state.
std::optional<Instruction> Execute(std::string_view code, uint64_t address, FrameState& state);

}  // namespace profd::x86_64
