#pragma once

#include <thread>

namespace profd {

// Returns what start-up and symbol tables have freed, and glibc would keep: at once, and then every
// minute. That waits for each thread that is inside malloc, which can take long when memory is
// short, so it has a thread of its own.
std::jthread StartHeapTrimmer();

}  // namespace profd
