#include "worker/elf/stack_effect_arm64.h"

#include <utility>

namespace profd::arm64 {
namespace {

constexpr int32_t kUnknown = FrameState::kUnknown;
constexpr int32_t kLargestFrame = 1 << 28;

uint32_t Bits(uint32_t instruction, int lowest, int count) {
  return instruction >> lowest & ((1U << count) - 1);
}

int32_t SignedBits(uint32_t instruction, int lowest, int count) {
  return static_cast<int32_t>(instruction << (32 - lowest - count)) >> (32 - count);
}

int32_t Lowered(int32_t above, int32_t added) {
  return above == kUnknown || above - added > kLargestFrame || above - added < -kLargestFrame
             ? kUnknown
             : above - added;
}

int32_t Above(const FrameState& state, uint32_t base) {
  return base == kSp ? state.above_sp : base == kFp ? state.above_fp : kUnknown;
}

void Overwrite(uint32_t target, FrameState& state) {
  if (target == 12) state.in_x12 = kUnknown;
  if (target == kLr) state.return_in_lr = false;
  if (target == kFp) state.above_fp = kUnknown;
}

// `slot` counts from the CFA.
void Transfer(bool loads, uint32_t target, int32_t slot, FrameState& state) {
  int32_t& known = target == kLr ? state.return_slot : state.fp_slot;
  if (target != kLr && target != kFp) return;
  if (loads) {
    Overwrite(target, state);
    if (slot == kUnknown || slot != known) return;
    known = kUnknown;
    state.return_in_lr |= target == kLr;
  } else if (known == kUnknown &&
             (target == kLr ? state.return_in_lr : state.above_fp == kUnknown)) {
    known = slot;
  }
}

struct Access {
  bool loads = false;
  bool is_pair = false;
  bool of_words = false;  // Of whole general registers.
  int32_t offset = 0;
  uint32_t mode = 0;  // 1 adds the offset to the base afterwards, and 3 before.
};

std::optional<Access> AccessOf(uint32_t instruction) {
  const bool is_vector = Bits(instruction, 26, 1) != 0;
  const uint32_t size = Bits(instruction, 30, 2);
  if (Bits(instruction, 27, 3) == 5) {
    const int32_t scale = 4 << (is_vector ? size : size / 2);
    return Access{Bits(instruction, 22, 1) != 0, true, !is_vector && size == 2,
                  SignedBits(instruction, 15, 7) * scale, Bits(instruction, 23, 2)};
  }
  if (Bits(instruction, 27, 3) != 7 || Bits(instruction, 25, 1) != 0) return std::nullopt;
  Access access{Bits(instruction, 22, 1) != 0, false,
                !is_vector && size == 3 && Bits(instruction, 23, 1) == 0};
  if (Bits(instruction, 24, 1) != 0) {
    access.offset = static_cast<int32_t>(Bits(instruction, 10, 12) << size);
  } else if (Bits(instruction, 21, 1) == 0) {
    access.offset = SignedBits(instruction, 12, 9);
    access.mode = Bits(instruction, 10, 2);
  } else {
    return std::nullopt;
  }
  return access;
}

bool ApplyAccess(uint32_t instruction, const Access& access, FrameState& state) {
  const uint32_t base = Bits(instruction, 5, 5);
  const uint32_t first = Bits(instruction, 0, 5);
  const uint32_t second = Bits(instruction, 10, 5);
  const int32_t moved = Lowered(Above(state, base), access.offset);
  const int32_t above = access.mode == 1 ? Above(state, base) : moved;
  if (access.of_words) {
    // A second prologue is the next function's, after a call that does not return.
    if (!access.loads && access.is_pair && first == kFp && second == kLr &&
        (!state.return_in_lr || state.return_slot != kUnknown)) {
      return false;
    }
    Transfer(access.loads, first, above == kUnknown ? kUnknown : -above, state);
    if (access.is_pair)
      Transfer(access.loads, second, above == kUnknown ? kUnknown : 8 - above, state);
  }
  if (access.mode % 2 == 1 && base == kSp) state.above_sp = moved;
  return true;
}

void ApplyArithmetic(uint32_t instruction, FrameState& state) {
  const uint32_t target = Bits(instruction, 0, 5);
  if ((instruction & 0xbf800000) == 0x91000000) {  // add or sub of a constant, and mov with sp
    const auto size =
        static_cast<int32_t>(Bits(instruction, 10, 12) << 12 * Bits(instruction, 22, 1));
    const int32_t above = Lowered(Above(state, Bits(instruction, 5, 5)),
                                  Bits(instruction, 30, 1) != 0 ? -size : size);
    Overwrite(target, state);
    if (target == kSp) state.above_sp = above;
    if (target == kFp) state.above_fp = above;
  } else if ((instruction & 0xffe0001f) == 0xd280000c) {  // mov x12, #size
    state.in_x12 = static_cast<int32_t>(Bits(instruction, 5, 16));
  } else if ((instruction & 0xbfffffff) == 0x8b2c63ff && state.in_x12 != kUnknown) {
    const int32_t size = std::exchange(state.in_x12, kUnknown);  // add or sub sp, sp, x12
    state.above_sp = Lowered(state.above_sp, Bits(instruction, 30, 1) != 0 ? -size : size);
  } else if (target == kSp) {
    // In all but add or sub of a register, and logic with a constant, that number discards.
    const bool writes = (instruction & 0xbfe00000) == 0x8b200000 ||
                        ((instruction & 0x9f800000) == 0x92000000 && Bits(instruction, 29, 2) != 3);
    if (writes) state.above_sp = kUnknown;
  } else if (Bits(instruction, 26, 3) == 4 || Bits(instruction, 25, 3) == 5) {
    Overwrite(target, state);
  }
}

}  // namespace

std::optional<UnwindRule> FrameState::ToRule() const {
  const bool by_fp = above_fp != kUnknown && fp_slot != kUnknown;
  const bool saved = return_slot != kUnknown;
  if ((!by_fp && above_sp == kUnknown) || (!saved && !return_in_lr)) return std::nullopt;
  return UnwindRule{.offset = by_fp ? above_fp : above_sp,
                    .return_slot = saved ? return_slot : 0,
                    .fp_slot = fp_slot != kUnknown ? fp_slot : 0,
                    .kind = UnwindRule::Kind::kDerived,
                    .base = by_fp ? kFp : kSp,
                    .return_register = saved ? UnwindRule::kInSlot : uint8_t{kLr},
                    .flags = static_cast<uint8_t>(fp_slot != kUnknown ? UnwindRule::kSavesFp : 0)};
}

Flow FlowOf(uint32_t instruction) {
  const auto to = [&](Flow::Kind kind, int lowest, int count) {
    return Flow{kind, int64_t{SignedBits(instruction, lowest, count)} * 4};
  };
  if (Bits(instruction, 26, 5) == 5)
    return to(instruction >> 31 != 0 ? Flow::kCall : Flow::kJump, 0, 26);
  // b.cond; cbz and cbnz; tbz and tbnz.
  if (instruction >> 24 == 0x54 || Bits(instruction, 25, 6) == 0x1a)
    return to(Flow::kBranch, 5, 19);
  if (Bits(instruction, 25, 6) == 0x1b) return to(Flow::kBranch, 5, 14);
  if (instruction >> 25 == 0x6b) {  // br, blr and ret, with or without authentication
    constexpr Flow::Kind kKinds[] = {Flow::kJumpToRegister, Flow::kCall, Flow::kReturn,
                                     Flow::kTrap};
    return {kKinds[Bits(instruction, 21, 2)]};
  }
  const bool traps = instruction >> 16 == 0 || instruction >> 21 == 0x6a1;  // udf and brk
  return {traps ? Flow::kTrap : Flow::kOn};
}

bool Apply(uint32_t instruction, FrameState& state) {
  switch (FlowOf(instruction).kind) {
    case Flow::kCall:
      state.return_in_lr = false;
      return state.return_slot != kUnknown;
    case Flow::kReturn:
      return state.return_in_lr && (state.above_sp == 0 || state.above_sp == kUnknown);
    case Flow::kOn:
      break;
    default:
      return true;
  }
  if (const std::optional<Access> access = AccessOf(instruction)) {
    if (!ApplyAccess(instruction, *access, state)) return false;
  } else {
    ApplyArithmetic(instruction, state);
  }
  return state.above_sp >= 0 || state.above_sp == kUnknown;
}

}  // namespace profd::arm64
