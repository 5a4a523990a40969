#pragma once

#include <map>

#include "lib/base/text.h"
#include "lib/query/accumulator.h"
#include "lib/query/jit_tally.h"
#include "lib/symbols/stack_memo.h"

namespace profd {

// A function or a stack in the accumulator. One with JIT code is right only for a time.
struct Named {
  uint32_t index = kUnresolved;
  JitFlaws flaws;
  Nanos from = 0;
  Nanos until = kNever;
};

// Translates one segment's stacks into the accumulator's, each node once.
class StackNamer {
 public:
  StackNamer(const Dictionary& dictionary, Symbolizer& symbolizer, Accumulator& accumulator,
             bool addresses)
      : dictionary_(dictionary),
        symbolizer_(symbolizer),
        accumulator_(accumulator),
        addresses_(addresses),
        binaries_(dictionary.binaries.size(), kUnresolved),
        extents_(dictionary.binaries.size()),
        stacks_(dictionary) {}

  Named NodeOf(uint32_t stack, uint32_t process, Nanos time) {
    const auto of_frame = [&](const Frame& frame, bool return_address) {
      return FunctionOf(frame, return_address, dictionary_.processes[process], time);
    };
    const auto join = [&](Named callers, const Named& function) {
      return Named{accumulator_.InternNode(callers.index, function.index),
                   callers.flaws |= function.flaws};
    };
    return stacks_.Of(stack, process, time, of_frame, join);
  }

 private:
  // A function has many frames, and is looked up for the first only.
  struct Extent {
    uint64_t begin;
    uint32_t function;
  };

  uint32_t InternBinaryOf(const Frame& frame, const StoredProcess& process) {
    const StoredBinary& stored = dictionary_.binaries[frame.binary];
    Profile::Binary binary{Printable(BinaryLabel(stored)), Printable(stored.file.path),
                           ToHex(stored.identity.build_id), InKernel(stored.file.kind)};
    const Placement* placement = process.FindPlacement(frame.module);
    if (placement != nullptr && HasFileOffsets(stored.file.kind)) {
      binary.start = placement->start;
      binary.file_offset = placement->file_offset;
    }
    return accumulator_.InternBinary(std::move(binary));
  }

  Named FunctionOf(const Frame& frame, bool return_address, const StoredProcess& process,
                   Nanos time) {
    if (binaries_[frame.binary] == kUnresolved) {
      binaries_[frame.binary] = InternBinaryOf(frame, process);
    }
    const uint64_t address = frame.offset - (return_address && frame.offset > 0 ? 1 : 0);
    std::map<uint64_t, Extent>& extents = extents_[frame.binary];
    const auto known = extents.upper_bound(address);
    if (known != extents.end() && known->second.begin <= address) return {known->second.function};

    const FrameName name = symbolizer_.Name(dictionary_, frame, process, return_address, time);
    const uint32_t function = accumulator_.InternFunction(
        {Printable(name.text), binaries_[frame.binary], addresses_ ? address : 0});
    if (!addresses_ && name.same_from < name.same_until) {
      extents[name.same_until] = {name.same_from, function};
    }
    return {function, JitFlaws::Of(name.verdict), name.from, name.until};
  }

  const Dictionary& dictionary_;
  Symbolizer& symbolizer_;
  Accumulator& accumulator_;
  bool addresses_;
  std::vector<uint32_t> binaries_;
  std::vector<std::map<uint64_t, Extent>> extents_;  // By binary and end.
  StackMemo<Named> stacks_;
};

}  // namespace profd
