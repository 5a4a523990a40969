// The kernel's list of its own and its modules' symbols.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "lib/base/result.h"
#include "lib/symbols/table_builder.h"

namespace profd {

struct KallsymsLine {
  uint64_t address = 0;
  char type = 0;
  std::string_view name;
  std::string_view module;  // "[ext4]", or empty.

  bool is_code() const { return type == 't' || type == 'T' || type == 'w' || type == 'W'; }
};

// Reads in constant memory, until the end or until `visit` returns false.
Status ReadKallsyms(int fd, const std::function<bool(const KallsymsLine&)>& visit);

// Gathers the lines of the kernel proper, or of one module.
class KernelSymbols {
 public:
  void Add(const KallsymsLine& line);

  // The code in [start, end), which becomes the list's one segment.
  SymbolList Finish(uint64_t start, uint64_t end) &&;

 private:
  SymbolList list_;
  std::vector<uint64_t> boundaries_;  // Data, and the ends of sections.
};

// The kernel without its modules. Its segment begins at KernelStartSymbol.
Result<SymbolList> ReadKernelSymbols(int kallsyms_fd);

}  // namespace profd
