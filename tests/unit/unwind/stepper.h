// Steps through a program, and unwinds it at every instruction with the rules of its real files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace profd::test {

struct SteppedInstruction {
  uint64_t address = 0;  // As the program's own headers count.
  bool in_plt = false;
  bool whole = false;
  // Return addresses, innermost first: the unwinder's, and those of the calls that really ran.
  std::vector<uint64_t> unwound;
  std::vector<uint64_t> real;
};

// From the program's first breakpoint instruction to its second.
std::vector<SteppedInstruction> StepThrough(const std::string& program, const std::string& mode);

}  // namespace profd::test
