#include "worker/elf/cfi_states.h"

#include <dwarf.h>

#include <algorithm>

#include "lib/base/bytes.h"

namespace profd {
namespace {

constexpr size_t kMostStates = 1 << 17;
constexpr uint32_t kBeforeAnyEntry = UINT32_MAX;
constexpr uint8_t kInlineOperand = 0x3f;

std::optional<uint64_t> ReadAdvance(uint8_t opcode, ByteReader& in) {
  if ((opcode & ~kInlineOperand) == DW_CFA_advance_loc) return opcode & kInlineOperand;
  if (opcode == DW_CFA_advance_loc1) return in.Raw<uint8_t>();
  if (opcode == DW_CFA_advance_loc2) return in.Raw<uint16_t>();
  if (opcode == DW_CFA_advance_loc4) return in.Raw<uint32_t>();
  return std::nullopt;
}

// Of an instruction that changes the row. Any other fails the reader.
void SkipOperands(uint8_t opcode, ByteReader& in) {
  switch (opcode > kInlineOperand ? opcode & ~kInlineOperand : opcode) {
    case DW_CFA_restore:
    case DW_CFA_AARCH64_negate_ra_state:
      return;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_register:
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
      in.Varint();
      [[fallthrough]];
    case DW_CFA_offset:
    case DW_CFA_restore_extended:
    case DW_CFA_undefined:
    case DW_CFA_same_value:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
      in.Varint();
      return;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
      in.Varint();
      [[fallthrough]];
    case DW_CFA_def_cfa_expression:
      in.String();
      return;
    default:
      in.Fail();
  }
}

}  // namespace

// No instruction begins with another, so a long one can take several steps.
[[gnu::always_inline]] inline uint32_t CfiStates::After(uint32_t state,
                                                        std::string_view instruction) {
  constexpr uint64_t kFull = 1 << 24;
  for (size_t at = 0; at < instruction.size();) {
    uint64_t step = 1;
    while (at < instruction.size() && step < kFull) {
      step = step << 8 | static_cast<uint8_t>(instruction[at++]);
    }
    const uint64_t key = uint64_t{state} << 32 | step;
    Successor& recent = recent_[key * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
    if (recent.key != key) recent = {key, LookUp(key)};
    state = recent.state;
  }
  return state;
}

uint32_t CfiStates::LookUp(uint64_t key) {
  const auto [found, added] = successors_.try_emplace(key, rules_.size());
  if (added) rules_.emplace_back();
  return found->second;
}

std::span<const CfiStates::Row> CfiStates::RowsOf(const CfiFunction& function) {
  if (rules_.size() >= kMostStates) *this = {};
  rows_.clear();
  remembered_.clear();
  if (function.code_alignment == 0) return {};
  History history{
      After(kBeforeAnyEntry, {reinterpret_cast<const char*>(&function.cie), sizeof function.cie})};
  const auto state = [&] { return After(history.others, history.offset); };
  uint64_t address = function.start;
  for (ByteReader in(function.program); !in.empty() && address < function.end;) {
    const std::string_view rest = in.rest();
    const auto opcode = in.Raw<uint8_t>();
    if (const auto advance = ReadAdvance(opcode, in)) {
      const uint64_t step = std::min(*advance * function.code_alignment, function.end - address);
      if (step > 0) rows_.push_back({address += step, state()});
    } else if (opcode == DW_CFA_remember_state) {
      remembered_.push_back(history);
    } else if (opcode == DW_CFA_restore_state && !remembered_.empty()) {
      history = remembered_.back();
      remembered_.pop_back();
    } else if (opcode == DW_CFA_GNU_args_size) {
      in.Varint();
    } else if (opcode != DW_CFA_nop) {
      SkipOperands(opcode, in);
      if (in.ok()) Follow(rest.substr(0, rest.size() - in.rest().size()), history);
    }
    if (!in.ok() || rules_.size() >= 2 * kMostStates) return rows_;
  }
  if (address < function.end) rows_.push_back({function.end, state()});
  return rows_;
}

void CfiStates::Follow(std::string_view instruction, History& history) {
  switch (instruction[0]) {
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
      history.offset = instruction;
      return;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_expression:
      history.offset = {};
      [[fallthrough]];
    default:
      history.others = After(history.others, instruction);
  }
}

}  // namespace profd
