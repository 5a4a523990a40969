#pragma once

#include <string>
#include <vector>

namespace profd::test {

// What the kernel would have put in a sample.
struct RealStack {
  std::string ip;
  std::string registers;
  std::string stack;
};

// Interrupts this thread while it sorts and matches text. Call it before other threads exist.
std::vector<RealStack> TakeRealStacks(size_t count, size_t stack_bytes);

}  // namespace profd::test
