// The binary log in which JIT compilers describe their code, with times. For the worker only.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

struct DumpedCode {
  uint64_t start = 0;
  uint64_t size = 0;
  Nanos time = 0;         // 0 if the runtime's clock is the processor's counter.
  std::string_view name;  // Empty for code that has moved.
  uint64_t moved_from = 0;
};

// The file's header, which tells it from another at the same path. Empty if it is not whole.
Result<std::string> ReadJitDumpHeader(int fd);

// Visits the whole records between two offsets, and returns where the next begins. `from` is 0, or
// what an earlier call returned. The code's bytes are passed over.
Result<uint64_t> ReadJitDump(int fd, uint64_t from, uint64_t until,
                             const std::function<void(const DumpedCode&)>& visit);

}  // namespace profd
