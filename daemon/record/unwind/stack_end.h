#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace profd {

// Why a user stack ends where it does.
enum class StackEnd : uint8_t {
  kWhole,          // It reached the thread's entry.
  kStackTooShort,  // It needs more than the copied part of the stack.
  kNoRules,        // Code without usable rules, and no frame pointer to cross it.
  kUnmapped,       // A return address outside executable memory.
  kTooDeep,        // More than kMaxUserFrames.
  kRulesNotReady,  // The rules of `UnwindResult::waits_for` have not arrived.
};
inline constexpr size_t kStackEnds = 6;
inline constexpr size_t kMaxUserFrames = 1024;

constexpr std::string_view NameOf(StackEnd end) {
  constexpr std::string_view kNames[kStackEnds] = {
      "whole", "stack_too_short", "no_rules", "unmapped", "too_deep", "rules_not_ready"};
  return kNames[static_cast<size_t>(end)];
}

}  // namespace profd
