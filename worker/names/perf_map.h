// The text in which JIT compilers name their code: lines of "START SIZE NAME", numbers in hex.
#pragma once

#include <string_view>
#include <vector>

#include "lib/symbols/table_builder.h"

namespace profd {

// A JIT gives no function a gigabyte, and such garbage would hide all other names.
constexpr bool IsPlausibleCode(uint64_t start, uint64_t size) {
  return size <= kGiB && start + size > start;
}

// Appends the good lines, in order. A last line without its newline is still being written.
void ParsePerfMap(std::string_view text, std::vector<RawSymbol>& symbols);

}  // namespace profd
