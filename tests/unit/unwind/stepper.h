// Steps through a program, and unwinds it at every instruction with the rules of its real files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/record/process/address_space.h"
#include "lib/base/unique_fd.h"

namespace profd::test {

struct SteppedInstruction {
  uint64_t address = 0;  // As the program's own headers count.
  bool in_plt = false;
  bool whole = false;
  // Return addresses, innermost first: the unwinder's, and those of the calls that really ran.
  std::vector<uint64_t> unwound;
  std::vector<uint64_t> real;
};

using Steps = std::vector<SteppedInstruction>;

// From the program's first breakpoint instruction to its second.
Steps StepThrough(const std::string& program, const std::string& mode);

// All of an arm64 program, under QEMU, with its libraries from `root`. Addresses count from the
// start of their files.
Steps StepThroughArm64(const std::string& root, const std::string& program,
                       const std::string& mode);

// As much as is there, from a process's mem file.
std::string ReadMemory(const UniqueFd& memory, uint64_t address, size_t size);

// Adds what is new of the process's files for that machine, with their rules.
void MapFilesOf(int pid, uint16_t machine, AddressSpace& space);

// Returns at how many instructions the stack ends early.
size_t ExpectNoWrongCaller(const Steps& steps);
void ExpectWhole(const Steps& steps);

}  // namespace profd::test
