// How much of its frame a compiled method has, while it builds it or takes it down on x86-64.
#pragma once

#include "daemon/record/runtimes/hotspot_code.h"

namespace profd {

enum class FramePart : uint8_t {
  kReturnAddress,
  kSavedFramePointer,  // Those two words.
  kReserved,           // All its room, but rbp is still the caller's and may not be saved.
  kWhole,
};

// For a method that was interrupted at this instruction.
FramePart FramePartAt(Memory& memory, const CodeBlob& blob, uint64_t ip);

}  // namespace profd
