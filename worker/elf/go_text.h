// Where a Go program's own code begins. For the worker only.
#pragma once

#include <cstdint>
#include <optional>

#include "worker/elf/elf_file.h"

namespace profd {

// From Go 1.18 on, the function table at `table` counts from this address. With C code linked in,
// it is not where .text begins.
std::optional<uint64_t> FindGoText(const ElfFile& file, uint64_t table, size_t word_size);

}  // namespace profd
