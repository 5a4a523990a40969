#pragma once

#include "daemon/record/runtimes/protocol.h"
#include "lib/base/result.h"
#include "worker/elf/runtime_exports.h"

namespace profd {

// For a process that has the binary `bias` above the file's addresses. It lacks its seed. An error
// says why the build cannot be read.
Result<PythonLayout> PythonLayoutOf(const RuntimeExports& exports, uint64_t bias);

}  // namespace profd
