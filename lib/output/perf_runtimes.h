// perf knows only addresses in files. So each runtime gets an invented file, in which each of its
// functions has a place, and which each process maps above its real memory.
#pragma once

#include <array>
#include <unordered_map>

#include "lib/symbols/symbolizer.h"

namespace profd {

class PerfRuntimes {
 public:
  struct File {
    StoredBinary binary;
    Placement placement;
    std::unordered_map<std::string, uint64_t> offsets;  // By name.
    uint64_t name_bytes = 0;
  };

  PerfRuntimes();

  uint64_t AddressOf(const FileName& function);
  const File& FileOf(BinaryKind kind) const { return files_[kind == BinaryKind::kJava]; }

  // Call it after the rehearsal. Gives each file that was used its identity, without changing the
  // size of any record, and has the symbolizer keep its table. Returns those files.
  Result<std::vector<StoredBinary>> Finish(Symbolizer& symbolizer);

 private:
  std::array<File, 2> files_;
};

}  // namespace profd
