// Adds to a process's table what its perf map and its jitdump have gained. The daemon watches the
// files grow, and the worker reads them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/symbols/symbol_table.h"
#include "lib/symbols/table_builder.h"

namespace profd {

// One glance at a file.
struct FileMark {
  Nanos time = 0;  // Just before it.
  uint64_t bytes = 0;
  Nanos written = 0;  // The file had these bytes by then.
};

// What has been seen of a file since it was last read.
struct FileGrowth {
  Nanos unchanged_at = 0;       // It was still as it was read, or did not exist yet.
  std::vector<FileMark> marks;  // In order. None if there is no such file.
};

struct JitUpdate {
  Nanos born = 0;
  bool late = false;  // As in JitState. It counts only for the first reading of a map.
  FileGrowth map;
  FileGrowth dump;
};

std::string EncodeJitUpdate(const JitUpdate& update);
JitUpdate DecodeJitUpdate(std::string_view bytes);

inline constexpr size_t kMostGenerations = 500'000;

// `earlier` may be null, and a file without marks is not used.
Result<SymbolList> UpdateJitSymbols(const SymbolTable* earlier, int map, int dump,
                                    const JitUpdate& update,
                                    size_t most_generations = kMostGenerations);

}  // namespace profd
