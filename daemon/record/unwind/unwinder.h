#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/record/process/address_space.h"
#include "daemon/record/process/mapping.h"
#include "daemon/record/unwind/stack_end.h"

namespace profd {

// What passes between this unwinder and that of a runtime. Those that are unknown are 0.
struct FrameRegisters {
  uint64_t ip = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  uint64_t rax = 0;
  uint64_t rbx = 0;
  uint64_t r13 = 0;
  bool interrupted = false;  // As opposed to having made a call.
};

// A thread's user state, as a sample holds it. The views may point into a ring.
struct UserState {
  std::string_view registers;  // One u64 for each bit of UnwindRegisterMask(), lowest first.
  std::string_view stack;      // From the stack pointer up.
  // The kernel's own frame-pointer walk, as u64s, leaf first. It sees beyond the copied stack.
  std::string_view frame_pointer_chain;

  bool stop_at_jit = false;                     // At the first frame in anonymous memory.
  const FrameRegisters* resume_from = nullptr;  // A caller to begin with, in place of the leaf.
  // Gets each frame's stack pointer, or 0 past the copy.
  std::vector<uint64_t>* stack_pointers = nullptr;
};

struct UnwindResult {
  StackEnd end = StackEnd::kWhole;
  const Mapping* waits_for = nullptr;
  std::optional<FrameRegisters> stopped_at;  // For `stop_at_jit`. That frame is not appended.
  uint64_t stack_base = 0;                   // With it: the address of the copy's first byte.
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
  template <typename Cursor>
  UnwindResult Walk(const UserState& state, const AddressSpace& space,
                    std::vector<LiveFrame>& frames);

  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace profd
