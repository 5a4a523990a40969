#pragma once

#include <cstdint>

#include <memory>

#include "worker/elf/rule_table.h"
#include "worker/elf/runtime_exports.h"

namespace profd {

// What unwinding needs of a file's content, shared by every binary that has this content.
// Recording thread only.
struct Image {
  enum class State : uint8_t {
    kAbsent,       // Never fetched, or evicted.
    kRequested,    // On its way.
    kReady,        // The table is empty for JIT code.
    kUnavailable,  // Fetching failed, and is not yet due again.
  };

  State state = State::kAbsent;
  bool used = false;  // Set by the unwinder, and cleared by the cache as it looks for idle tables.
  bool deferred = false;  // It was last put off because a user had no CPU allowance left.
  RuleTable table;
  std::shared_ptr<const RuntimeExports> runtime;  // Null for most. Set before this is shared.

  bool is_deferred() const { return deferred && state == State::kUnavailable; }
};

}  // namespace profd
