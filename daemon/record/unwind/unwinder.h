#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "daemon/record/process/address_space.h"
#include "daemon/record/process/mapping.h"
#include "daemon/record/unwind/stack_end.h"

namespace profd {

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

// Unwinds 64-bit user stacks. Recording thread only.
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
