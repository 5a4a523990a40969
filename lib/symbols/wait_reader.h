#pragma once

#include <optional>

#include "lib/recording/filter.h"
#include "lib/symbols/stack_memo.h"

namespace profd {

// Finishes what the recorder could tell of a segment's waits, by the names of their frames: which
// are for a lock, and whose holders are certain.
class WaitReader {
 public:
  WaitReader(const Dictionary& dictionary, Symbolizer& symbolizer)
      : dictionary_(dictionary), symbolizer_(symbolizer) {}

  void Refine(Sample& sample);

 private:
  struct Found {
    uint32_t index = kUnresolved;  // Bits of LockFunction.
    Nanos from = 0;
    Nanos until = kNever;
  };

  uint32_t LockBitsIn(const Sample& sample);

  const Dictionary& dictionary_;
  Symbolizer& symbolizer_;
  std::optional<StackMemo<Found>> stacks_;  // Made at the first need.
};

}  // namespace profd
