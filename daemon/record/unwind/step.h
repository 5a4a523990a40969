// The unwinder walks a stack with its architecture's Cursor, which knows a frame's registers and
// how a rule leads to the caller's. cursor_x86_64.h describes what a Cursor offers.
#pragma once

#include <cstdint>

namespace profd {

enum class Step : uint8_t {
  kDone,
  // Done, if the callees left alone a register that they were free to change, or if a derived rule
  // is right.
  kAssumed,
  kAtEntry,
  kBeyondCopy,  // The caller's address is in memory that the sample lacks.
  kStuck,
};

}  // namespace profd
