// Unwinds the Java frames in a sample's copy of the stack, on x86-64.
#pragma once

#include "daemon/record/runtimes/hotspot_code.h"
#include "daemon/record/runtimes/java_stack.h"

namespace profd {

// The interpreter's code takes `interpreter_size` bytes.
JavaStack WalkJavaStack(const HotSpotReading& reading, HotSpotCode& code, uint64_t interpreter_size,
                        const JavaSample& sample);

}  // namespace profd
