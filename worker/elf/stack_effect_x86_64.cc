#include "worker/elf/stack_effect_x86_64.h"

#include <Zydis/Zydis.h>

#include <cstdlib>
#include <span>

namespace profd::x86_64 {
namespace {

using Flow = Instruction::Flow;
using Operand = ZydisDecodedOperand;

constexpr int32_t kUnknown = FrameState::kUnknown;
constexpr int64_t kLargestFrame = 1 << 24;

// In the order of kCalleeSaved.
constexpr ZydisRegister kSaved[] = {ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_R12,
                                    ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R15};

ZydisRegister RegisterOf(const Operand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? operand.reg.value : ZYDIS_REGISTER_NONE;
}

int32_t Moved(int32_t distance, int64_t up) {
  const bool known = distance != kUnknown && up > -kLargestFrame && up < kLargestFrame &&
                     std::abs(distance - up) < kLargestFrame;
  return known ? static_cast<int32_t>(distance - up) : kUnknown;
}

int32_t Above(ZydisRegister reg, const FrameState& state) {
  if (reg == ZYDIS_REGISTER_RSP) return state.above_rsp;
  return reg == ZYDIS_REGISTER_RBP ? state.above_rbp : kUnknown;
}

// How far the CFA is above what the instruction leaves in its first operand.
int32_t AboveResult(ZydisMnemonic mnemonic, const Operand* operands, const FrameState& state) {
  const Operand& source = operands[1];
  const bool immediate = source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  const int32_t before = Above(RegisterOf(operands[0]), state);
  if (mnemonic == ZYDIS_MNEMONIC_MOV) return Above(RegisterOf(source), state);
  if (mnemonic == ZYDIS_MNEMONIC_ADD && immediate) return Moved(before, source.imm.value.s);
  if (mnemonic == ZYDIS_MNEMONIC_SUB && immediate) return Moved(before, -source.imm.value.s);
  if (mnemonic == ZYDIS_MNEMONIC_LEA && source.mem.index == ZYDIS_REGISTER_NONE) {
    return Moved(Above(source.mem.base, state), source.mem.disp.value);
  }
  return kUnknown;
}

// The slot at the top of the stack, as in UnwindRule::saved.
int8_t TopSlot(const FrameState& state) {
  const bool fits = state.above_rsp > 0 && state.above_rsp % 8 == 0 && state.above_rsp / 8 < 128;
  return fits ? static_cast<int8_t>(-state.above_rsp / 8) : UnwindRule::kLost;
}

void Overwrite(ZydisRegister reg, int32_t above, FrameState& state) {
  if (reg == ZYDIS_REGISTER_RSP) state.above_rsp = above;
  if (reg == ZYDIS_REGISTER_RBP) state.above_rbp = above;
  for (size_t i = 0; i < state.saved.size(); ++i) {
    if (kSaved[i] == reg && state.saved[i] == UnwindRule::kUnchanged) {
      state.saved[i] = UnwindRule::kLost;
    }
  }
}

void Push(ZydisRegister reg, FrameState& state) {
  state.above_rsp = Moved(state.above_rsp, -8);
  for (size_t i = 0; i < state.saved.size(); ++i) {
    if (kSaved[i] == reg && state.saved[i] == UnwindRule::kUnchanged)
      state.saved[i] = TopSlot(state);
  }
}

void Pop(ZydisRegister reg, FrameState& state) {
  const int8_t slot = TopSlot(state);
  state.above_rsp = Moved(state.above_rsp, 8);
  Overwrite(reg, kUnknown, state);
  for (size_t i = 0; i < state.saved.size(); ++i) {
    if (kSaved[i] == reg && state.saved[i] == slot && slot != UnwindRule::kLost) {
      state.saved[i] = UnwindRule::kUnchanged;
    }
  }
}

void Apply(const ZydisDecodedInstruction& decoded, const Operand* operands, FrameState& state) {
  const bool wide = decoded.operand_width == 64;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_PUSH && wide) return Push(RegisterOf(operands[0]), state);
  if (decoded.mnemonic == ZYDIS_MNEMONIC_POP && wide) return Pop(RegisterOf(operands[0]), state);
  if (decoded.mnemonic == ZYDIS_MNEMONIC_LEAVE) {
    state.above_rsp = state.above_rbp;
    return Pop(ZYDIS_REGISTER_RBP, state);
  }
  const int32_t above = wide ? AboveResult(decoded.mnemonic, operands, state) : kUnknown;
  for (const Operand& operand : std::span(operands, decoded.operand_count)) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
    Overwrite(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, RegisterOf(operand)),
              &operand == operands ? above : kUnknown, state);
  }
}

Flow FlowOf(const ZydisDecodedInstruction& decoded, bool direct) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
      return Flow::kPadding;
    case ZYDIS_MNEMONIC_CALL:
      return Flow::kCall;
    case ZYDIS_MNEMONIC_JMP:
      return direct ? Flow::kJump : Flow::kComputedJump;
    case ZYDIS_MNEMONIC_RET:
      return Flow::kReturn;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
      return Flow::kTrap;
    default:
      return direct ? Flow::kBranch : Flow::kNext;
  }
}

}  // namespace

std::optional<UnwindRule> FrameState::ToRule() const {
  const bool by_rsp = above_rsp != kUnknown;
  if (by_rsp ? above_rsp < 8 : above_rbp == kUnknown) return std::nullopt;
  const bool has_record = above_rbp == 16 && saved[0] == UnwindRule::kFrameRecordSlot;
  return UnwindRule{.offset = by_rsp ? above_rsp : above_rbp,
                    .kind = UnwindRule::Kind::kDerived,
                    .base = by_rsp ? kRsp : kRbp,
                    .flags = has_record ? uint8_t{UnwindRule::kFrameRecord} : uint8_t{0},
                    .saved = saved};
}

std::optional<Instruction> Execute(std::string_view code, uint64_t address, FrameState& state) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  Operand operands[ZYDIS_MAX_OPERAND_COUNT] = {};
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands))) {
    return std::nullopt;
  }
  const bool direct =
      operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[0].imm.is_relative;
  const bool points =
      decoded.mnemonic == ZYDIS_MNEMONIC_LEA && operands[1].mem.base == ZYDIS_REGISTER_RIP;
  const uint64_t next = address + decoded.length;
  const Instruction instruction{decoded.length, FlowOf(decoded, direct),
                                direct ? next + operands[0].imm.value.u : 0,
                                points ? next + operands[1].mem.disp.value : 0};
  if (instruction.flow == Flow::kNext) Apply(decoded, operands, state);
  return instruction;
}

}  // namespace profd::x86_64
