// What a JVM's reader is asked about a sample, and what it answers.
#pragma once

#include <vector>

#include "daemon/record/runtimes/runtime_frame.h"
#include "daemon/record/unwind/stack_copy.h"
#include "daemon/record/unwind/unwinder.h"

namespace profd {

struct JavaSample {
  Nanos time = 0;
  FrameRegisters start;  // The innermost frame in generated code.
  StackCopy stack{0, {}};
};

struct JavaStack {
  // The frames from one call of Java by native code.
  struct Run {
    std::vector<RuntimeFrame> frames;  // Innermost first.
    uint64_t sp = 0;
    std::optional<FrameRegisters> caller;  // That native code, if the walk reached it.
  };

  std::vector<Run> runs;              // Innermost first; none if the sample is not in Java code.
  StackEnd end = StackEnd::kNoRules;  // If the last run has no caller.
  bool has_unknown = false;           // A frame's method is in doubt.
  uint64_t thread = 0;                // Its JavaThread, if the walk passed that.
};

}  // namespace profd
