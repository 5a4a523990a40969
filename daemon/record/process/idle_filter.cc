#include "daemon/record/process/idle_filter.h"

#include <algorithm>

#include "daemon/record/rings/record.h"

namespace profd {
namespace {

constexpr int kVotesToWin = 16;

}  // namespace

bool IdleFilter::InIdleLoop(std::string_view chain) {
  if (interrupt_code_.empty()) return NoDeeperThanHalt(chain);
  for (size_t i = 0; i < ChainLength(chain); ++i) {
    const uint64_t address = ChainAt(chain, i) - (i > 0);
    for (const KernelRange& range : interrupt_code_) {
      if (range.Contains(address)) return false;
    }
  }
  return true;
}

// With the kernel's addresses hidden, the halt shows as the one address that most idle samples
// have, and interrupt work as chains that are deeper than its.
bool IdleFilter::NoDeeperThanHalt(std::string_view chain) {
  const size_t depth = ChainLength(chain);
  if (depth == 0) return true;
  if (votes_ == 0) candidate_ = ChainAt(chain, 0);
  votes_ += ChainAt(chain, 0) == candidate_ ? 1 : -1;
  if (votes_ == kVotesToWin) {
    halt_depth_ = halt_depth_ == 0 ? depth : std::min(halt_depth_, depth);
    votes_ = 0;
  }
  return depth <= halt_depth_;
}

}  // namespace profd
