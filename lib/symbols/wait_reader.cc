#include "lib/symbols/wait_reader.h"

#include "lib/symbols/lock_functions.h"

namespace profd {

void WaitReader::Refine(Sample& sample) {
  if (sample.reason != WaitReason::kLock && sample.reason != WaitReason::kCondition &&
      sample.reason != WaitReason::kPoll) {
    return;
  }
  const uint32_t bits = LockBitsIn(sample);
  if (sample.reason == WaitReason::kLock) {
    const WaitSpan& wait = dictionary_.waits.spans[sample.span];
    sample.has_holder |= wait.holder != kNoHolder && (bits & (kGlibcLock | kGlibcCondition)) != 0;
  } else if ((bits & kAnyLock) != 0) {
    // The other end of what it polls is not what holds the lock.
    sample.reason = WaitReason::kLock;
    sample.idle = sample.has_holder = false;
  } else if ((bits & kSleeps) != 0) {
    sample.reason = WaitReason::kSleep;
  }
}

uint32_t WaitReader::LockBitsIn(const Sample& sample) {
  if (!stacks_) stacks_.emplace(dictionary_);
  const uint32_t process = dictionary_.threads[sample.thread].process;
  const auto of_frame = [&](const Frame& frame, bool return_address) {
    const BinaryKind kind = dictionary_.binaries[frame.binary].file.kind;
    if (kind != BinaryKind::kFile && !IsRuntimeFunction(kind)) return Found{0};
    return Found{LockBitsOf(
        symbolizer_
            .Name(dictionary_, frame, dictionary_.processes[process], return_address, sample.time)
            .text)};
  };
  const auto join = [](const Found& callers, const Found& own) {
    return Found{callers.index | own.index};
  };
  return stacks_->Of(sample.stack, process, sample.time, of_frame, join).index;
}

}  // namespace profd
