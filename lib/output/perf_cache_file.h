// Tables as the files that perf keeps in its build-id cache. Both call ExpectSize first.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/base/sink.h"
#include "lib/symbols/symbol_table.h"

namespace profd {

// An empty section that marks the symbols of a stripped file, which richer ones may yet replace.
inline constexpr std::string_view kPartialSection = ".profd.partial";

// An ELF file with the binary's addresses, this build ID and a .symtab, but no code.
Status WriteSymbolElf(const SymbolTable& table, std::string_view build_id, Sink& sink);

struct ModuleTable {
  std::string name;  // "[ext4]"
  TablePtr table;
};

// In the form of /proc/kallsyms.
Status WriteKallsyms(const SymbolTable& kernel, std::span<const ModuleTable> modules, Sink& sink);

}  // namespace profd
