#pragma once

#include "daemon/record/waits/protocol.h"
#include "lib/base/result.h"

namespace profd {

// Finds where the kernel maps all memory, and how many levels its page tables have. The place is
// random, and many kernels export no symbol for it. So this has the program ProbeDirectMap try each
// candidate on the caller's own memory, until it reads a known value.
Status FindDirectMap(int probe_program, SamplerControl& control);

}  // namespace profd
