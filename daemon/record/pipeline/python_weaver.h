// Puts Python frames among the native ones, each call from C in the place of the interpreter's own.
#pragma once

#include <span>
#include <vector>

#include "daemon/record/runtimes/python_stacks.h"
#include "worker/elf/runtime_exports.h"

namespace profd {

struct NativeStack {
  std::span<const LiveFrame> frames;  // The user's, leaf first.
  std::span<const uint64_t> stack_pointers;
  bool whole = false;
  std::span<const RuntimeExports::Range> evaluator;

  bool InEvaluator(size_t frame) const;
};

// Appends to `woven`.
void WeavePython(const NativeStack& native, const PythonFrames& python,
                 std::vector<LiveFrame>& woven);

}  // namespace profd
