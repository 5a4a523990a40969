#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "process/address_space.h"
#include "process/binary.h"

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

// A thread's user state, as a sample holds it. The views may point into a ring.
struct UserState {
  std::string_view registers;  // One u64 for each bit of UnwindRegisterMask(), lowest first.
  std::string_view stack;      // From the stack pointer up.
  // The kernel's own frame-pointer walk, as u64s, leaf first. It sees beyond the copied stack.
  std::string_view frame_pointer_chain;
};

struct UnwindResult {
  StackEnd end = StackEnd::kWhole;
  const Mapping* waits_for = nullptr;
};

// For perf_event_attr.sample_regs_user; 0 on an architecture that has no unwinder.
uint64_t UnwindRegisterMask();

// Unwinds 64-bit user stacks. Capture thread only.
class Unwinder {
 public:
  Unwinder();
  ~Unwinder();

  // Appends the frames, leaf first: always the leaf, and never a guess. On kRulesNotReady, request
  // `waits_for` from the Inspector and try again later, or keep the frames so far.
  UnwindResult Unwind(const UserState& state, const AddressSpace& space,
                      std::vector<LiveFrame>& frames);

 private:
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace profd
