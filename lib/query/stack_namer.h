#pragma once

#include <map>

#include "lib/query/accumulator.h"
#include "lib/query/jit_tally.h"
#include "lib/symbols/function_memo.h"
#include "lib/symbols/stack_memo.h"

namespace profd {

// A function or a stack in the accumulator. One with JIT code is right only for a time.
struct Named {
  uint32_t index = kUnresolved;
  JitFlaws flaws;
  Nanos from = 0;
  Nanos until = kNever;
};

// What a frame shows beside its function's name. The symbolizer must have loaded the lines.
struct FrameDetail {
  bool addresses = false;
  bool lines = false;
  bool inlined = false;
};

// Translates one segment's stacks into the accumulator's, each node once.
class StackNamer {
 public:
  StackNamer(const Dictionary& dictionary, Symbolizer& symbolizer, Accumulator& accumulator,
             FrameDetail detail)
      : dictionary_(dictionary),
        symbolizer_(symbolizer),
        accumulator_(accumulator),
        detail_(detail),
        binaries_(dictionary.binaries.size(), kUnresolved),
        functions_(dictionary),
        stacks_(dictionary) {}

  Named NodeOf(uint32_t stack, uint32_t process, Nanos time);

 private:
  bool expands() const { return detail_.lines || detail_.inlined; }
  uint32_t BinaryOf(const Frame& frame, const StoredProcess& process);
  Named FunctionOf(const Frame& frame, bool return_address, const StoredProcess& process,
                   Nanos time);
  Named ExpansionOf(const Frame& frame, bool return_address, const StoredProcess& process,
                    Nanos time);

  const Dictionary& dictionary_;
  Symbolizer& symbolizer_;
  Accumulator& accumulator_;
  FrameDetail detail_;
  std::vector<uint32_t> binaries_;
  FunctionMemo functions_;
  std::map<std::vector<uint32_t>, uint32_t> expansion_numbers_;
  std::vector<std::span<const uint32_t>> expansions_;  // A frame's functions, outermost first.
  StackMemo<Named> stacks_;
};

}  // namespace profd
