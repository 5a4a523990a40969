// A file's x86-64 PLTs, decoded. Every linker and option lays them out differently, but all use the
// same few instructions. For the worker only.
#pragma once

#include <cstdint>
#include <vector>

#include "worker/elf/elf_file.h"

namespace profd {

struct PltCode {
  struct Instruction {
    uint64_t start = 0;
    uint64_t end = 0;
    int pushed = 0;  // Words above the caller's return address, before it runs.
  };
  // The code that belongs to one slot of the global offset table.
  struct Stub {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t slot = 0;
  };

  std::vector<Instruction> instructions;
  std::vector<Stub> stubs;
};

bool IsPlt(const ElfFile::Section& section);

// Leaves out any entry that has an instruction which it does not know.
PltCode DecodePlts(const ElfFile& file);

}  // namespace profd
